#include "text.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void require_memory(bool enough) {
    if (!enough)
        exit(fail("out of memory"));
}

void *resize(void *items, size_t count, size_t item_size) {
    void *resized = reallocarray(items, count ? count : 1, item_size);
    require_memory(resized);
    return resized;
}

char *formatted(const char *format, ...) {
    char *string;
    va_list arguments;
    va_start(arguments, format);
    require_memory(vasprintf(&string, format, arguments) >= 0);
    va_end(arguments);
    return string;
}

void text_add(text *to, const char *format, ...) {
    if (!to->stream)
        to->stream = open_memstream(&to->chars, &to->length);
    va_list arguments;
    va_start(arguments, format);
    require_memory(to->stream && vfprintf(to->stream, format, arguments) >= 0 && !fflush(to->stream));
    va_end(arguments);
}

void text_free(text *from) {
    if (from->stream)
        fclose(from->stream);
    free(from->chars);
    *from = (text){0};
}

void text_join(text *list, const char *separator, const char *word) {
    text_add(list, "%s%s", list->length ? separator : "", word);
}

bool ends_with(const char *name, const char *end) {
    return strlen(name) >= strlen(end) && !strcasecmp(name + strlen(name) - strlen(end), end);
}

bool parse_integer(const char *digits, int64_t *value) {
    if (!isdigit((unsigned char)digits[digits[0] == '-']))
        return false;
    char *end;
    errno = 0;
    *value = strtoll(digits, &end, 10);
    return !errno && !*end;
}
