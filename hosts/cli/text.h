/* Strings and growing text. Whatever allocates here ends the program when memory runs out. */
#ifndef KD_CLI_TEXT_H
#define KD_CLI_TEXT_H

#include "cli.h"

#include <stdio.h>

/* Start from {0} and end with text_free. The stream points into the struct, so never copy one. */
typedef struct text {
    FILE *stream;
    char *chars;
    size_t length;
} text;

PRINTF_LIKE(2) void text_add(text *to, const char *format, ...);

/* Adds `word` to a list, after `separator` unless it is the first. */
void text_join(text *list, const char *separator, const char *word);

static inline const char *text_of(const text *from) {
    return from->chars ? from->chars : "";
}

/* Leaves the text empty, and fit for use. */
void text_free(text *from);

/* The caller frees the string. */
PRINTF_LIKE(1) char *formatted(const char *format, ...);

void *resize(void *items, size_t count, size_t item_size);

/* In any case. */
bool ends_with(const char *name, const char *end);

/* Accepts decimal digits with an optional minus sign, and nothing else. */
bool parse_integer(const char *digits, int64_t *value);

#endif
