#include "notation/word.h"

#include <string.h>

kd_word kd_word_of(const char *string) {
    return (kd_word){string, strlen(string)};
}

static kd_word after(kd_word word, size_t count) {
    return (kd_word){word.at + count, word.length - count};
}

kd_word kd_word_trim(kd_word word) {
    while (word.length && kd_is_space(word.at[0]))
        word = after(word, 1);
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

int kd_word_index(kd_word word, const char *const *names) {
    for (int i = 0; names[i]; i++)
        if (kd_word_is(word, names[i]))
            return i;
    return -1;
}

static int digit_value(char c) {
    c = kd_lower(c);
    return kd_is_digit(c) ? c - '0' : c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

static const char *read_digits(kd_word digits, int base, int64_t *number) {
    *number = 0;
    if (!digits.length || digits.at[0] == '_')
        return "is not a whole number";
    for (size_t i = 0; i < digits.length; i++) {
        char c = digits.at[i];
        int digit = digit_value(c);
        if (c == '_')
            continue;
        if (i && c && strchr(",.' ", c))
            return c == ',' ? "has a comma in it; write thousands as 4096 or 4_096"
                            : "is not a whole number; write thousands as 4096 or 4_096";
        if (digit < 0 || digit >= base)
            return "is not a whole number";
        if (*number > (INT64_MAX - digit) / base)
            return "is too large";
        *number = *number * base + digit;
    }
    return NULL;
}

const char *kd_word_integer(kd_word word, int64_t *number) {
    bool negative = word.length && word.at[0] == '-';
    kd_word digits = negative || (word.length && word.at[0] == '+') ? after(word, 1) : word;
    bool hexadecimal = digits.length > 2 && kd_word_is((kd_word){digits.at, 2}, "0x");
    /* Not 4.000, which is four thousand in much of the world. */
    if (digits.length > 2 && kd_word_is(after(digits, digits.length - 2), ".0"))
        digits.length -= 2;

    const char *fault =
        hexadecimal ? read_digits(after(digits, 2), 16, number) : read_digits(digits, 10, number);
    if (negative)
        *number = -*number;
    return fault;
}
