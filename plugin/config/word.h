/* Words within a string. Nothing here depends on the host's locale. */
#ifndef KD_CONFIG_WORD_H
#define KD_CONFIG_WORD_H

#include <stdbool.h>
#include <stddef.h>

/* Part of a string. */
typedef struct kd_word {
    const char *at;
    size_t length;
} kd_word;

/* The arguments of "%.*s", cut so that the rest of a message still fits. */
#define KD_SHOWN(word) (int)((word).length < 60 ? (word).length : 60), (word).at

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

#endif
