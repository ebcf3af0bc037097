#include "values.h"

#include "message.h"
#include "names.h"

#include <inttypes.h>
#include <string.h>

static int digit_value(char c) {
    c = kd_lower(c);
    return c >= '0' && c <= '9' ? c - '0' : c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

/* NULL, or the rest of a sentence that starts with the word. */
static const char *read_digits(kd_word digits, int base, int64_t *number) {
    if (!digits.length || digits.at[0] == '_')
        return "is not a whole number";
    *number = 0;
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

static kd_word after(kd_word word, size_t count) {
    return (kd_word){word.at + count, word.length - count};
}

bool kd_read_integer(const char *name, kd_word word, int64_t *number) {
    bool negative = word.length && word.at[0] == '-';
    kd_word digits = after(word, negative || (word.length && word.at[0] == '+'));
    bool hexadecimal = digits.length > 2 && kd_word_is((kd_word){digits.at, 2}, "0x");
    /* Not 4.000, which is four thousand in much of the world. */
    if (digits.length > 2 && kd_word_is(after(digits, digits.length - 2), ".0"))
        digits.length -= 2;

    const char *fault =
        hexadecimal ? read_digits(after(digits, 2), 16, number) : read_digits(digits, 10, number);
    if (fault)
        kd_set_error("%s: '%.*s' %s", name, KD_SHOWN(word), fault);
    else if (negative)
        *number = -*number;
    return !fault;
}

bool kd_read_value(const kd_key *key, kd_word word, int64_t *value) {
    if (key->words)
        *value = kd_find_key_word(key, word);
    else if (!kd_read_integer(key->name, word, value))
        return false;
    else if (*value < 0)
        kd_set_error("%s: %" PRId64 " is negative", key->name, *value);
    return *value >= 0;
}

bool kd_read_param(const kd_param_info *param, kd_word word, int32_t *value) {
    int64_t number;
    if (!kd_read_integer(param->name, word, &number))
        return false;
    if (number < param->min || number > param->max) {
        kd_set_error("%s is %" PRId64 ", outside its range of %d to %d", param->name, number, param->min,
                     param->max);
        return false;
    }
    *value = (int32_t)number;
    return true;
}

bool kd_append_value(char *text, size_t size, const char *before, const kd_key *key, int64_t value) {
    return key->words ? kd_append(text, size, "%s%s", before, key->words[value])
                      : kd_append(text, size, "%s%" PRId64, before, value);
}
