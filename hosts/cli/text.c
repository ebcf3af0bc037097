#include "text.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *resize(void *items, size_t count, size_t item_size) {
    void *resized = reallocarray(items, count ? count : 1, item_size);
    if (!resized)
        exit(fail("out of memory"));
    return resized;
}

void text_add(text *to, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t added = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    to->chars = resize(to->chars, to->length + added + 1, 1);
    va_start(arguments, format);
    vsnprintf(to->chars + to->length, added + 1, format, arguments);
    va_end(arguments);
    to->length += added;
}

void text_join(text *list, const char *separator, const char *word) {
    text_add(list, "%s%s", list->length ? separator : "", word);
}

bool parse_integer(const char *digits, int64_t *value) {
    if (!isdigit((unsigned char)digits[digits[0] == '-']))
        return false;
    char *end;
    errno = 0;
    *value = strtoll(digits, &end, 10);
    return !errno && !*end;
}

void print_json_string(const char *string) {
    putchar('"');
    for (const unsigned char *at = (const unsigned char *)string; *at; at++) {
        if (*at == '"' || *at == '\\')
            printf("\\%c", *at);
        else if (*at < ' ')
            printf("\\u%04x", *at);
        else
            putchar(*at);
    }
    putchar('"');
}

void print_json_pairs(const char *pairs) {
    char name[64], value[64];
    int used;
    putchar('{');
    for (const char *at = pairs; sscanf(at, " %63[^=]=%63s%n", name, value, &used) == 2; at += used)
        printf("%s\"%s\": %s", at == pairs ? "" : ", ", name, value);
    putchar('}');
}
