/* Looking a word up in a list of names, and advice when it is misspelt. */
#ifndef KD_CONFIG_SPELLING_H
#define KD_CONFIG_SPELLING_H

#include "notation/word.h"

typedef struct kd_names {
    /* NULL after the last name; empty for an index that is not valid here. */
    const char *(*at)(const void *subject, int index);
    const void *subject;
} kd_names;

/* Ignores letter case. -1 if the word is none of them. */
int kd_names_index(kd_names names, kd_word word);

/* Adds the nearest name and the valid ones to the thread's error message. */
void kd_names_advise(kd_names names, kd_word word);

#endif
