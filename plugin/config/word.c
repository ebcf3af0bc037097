#include "word.h"

#include <string.h>

kd_word kd_word_of(const char *string) {
    return (kd_word){string, strlen(string)};
}

kd_word kd_word_trim(kd_word word) {
    while (word.length && kd_is_space(word.at[0]))
        word.at++, word.length--;
    while (word.length && kd_is_space(word.at[word.length - 1]))
        word.length--;
    return word;
}

bool kd_word_is(kd_word word, const char *name) {
    for (size_t i = 0; i < word.length; i++)
        if (!name[i] || kd_lower(word.at[i]) != kd_lower(name[i]))
            return false;
    return !name[word.length];
}
