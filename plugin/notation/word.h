/* Parts of strings, and the names and numbers in them. Nothing here depends on the host's locale. */
#ifndef KD_NOTATION_WORD_H
#define KD_NOTATION_WORD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct kd_word {
    const char *at;
    size_t length;
} kd_word;

/* The arguments of "%.*s" in a message, cut so that the rest of it still fits. */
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

/* The word's place among `names`, which end with NULL, or -1. */
int kd_word_index(kd_word word, const char *const *names);

/* Reads a whole number, such as -4096, 4_096, 4096.0 or 0x1000. Returns NULL, or the rest of a sentence that
 * starts with the word, as "is too large". */
const char *kd_word_integer(kd_word word, int64_t *number);

#endif
