/* Words, numbers and messages. Nothing here depends on the host's locale. */
#ifndef KD_SELECT_TEXT_H
#define KD_SELECT_TEXT_H

#include "error.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

/* A string being built in a fixed buffer, which cuts off what does not fit. */
typedef struct kd_text {
    char *data;
    size_t size, length;
} kd_text;

kd_text kd_text_in(char *buffer, size_t size);
KD_PRINTF(2) void kd_text_add(kd_text *text, const char *format, ...);
void kd_text_add_list(kd_text *text, const char *format, va_list args);

enum { KD_MESSAGE_BYTES = 1024 };

/* An empty text that lives until the end of the enclosing block. */
#define KD_MESSAGE() kd_text_in((char[KD_MESSAGE_BYTES]){0}, KD_MESSAGE_BYTES)

/* Part of a string. */
typedef struct kd_word {
    const char *at;
    size_t length;
} kd_word;

/* The arguments of "%.*s", cut so that the rest of a message still fits. */
#define KD_SHOWN(word) (int)((word).length < 60 ? (word).length : 60), (word).at

static inline bool kd_is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline bool kd_is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline char kd_lower(char c) {
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

kd_word kd_word_of(const char *string);
kd_word kd_word_trim(kd_word word);

/* Ignores letter case. */
bool kd_word_is(kd_word word, const char *name);

/* Reads a whole number, such as 4096, 4_096, 4096.0 or 0x1000; otherwise adds the cause to `why`. */
bool kd_word_number(kd_word word, int64_t *number, kd_text *why);

/* FNV-1a. */
uint64_t kd_word_hash(kd_word word);

#endif
