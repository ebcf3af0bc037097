#include "text.h"

#include <stdio.h>
#include <string.h>

kd_text kd_text_in(char *buffer, size_t size) {
    buffer[0] = '\0';
    return (kd_text){buffer, size, 0};
}

void kd_text_add_list(kd_text *text, const char *format, va_list args) {
    size_t room = text->size - text->length;
    int wanted = vsnprintf(text->data + text->length, room, format, args);
    if (wanted > 0)
        text->length += (size_t)wanted < room ? (size_t)wanted : room - 1;
}

void kd_text_add(kd_text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    kd_text_add_list(text, format, args);
    va_end(args);
}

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

static int digit_value(char c) {
    c = kd_lower(c);
    return kd_is_digit(c) ? c - '0' : c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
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

bool kd_word_number(kd_word word, int64_t *number, kd_text *why) {
    bool negative = word.length && word.at[0] == '-';
    kd_word digits = after(word, negative || (word.length && word.at[0] == '+'));
    bool hexadecimal = digits.length > 2 && kd_word_is((kd_word){digits.at, 2}, "0x");
    /* Not 4.000, which is four thousand in much of the world. */
    if (digits.length > 2 && kd_word_is(after(digits, digits.length - 2), ".0"))
        digits.length -= 2;

    const char *fault =
        hexadecimal ? read_digits(after(digits, 2), 16, number) : read_digits(digits, 10, number);
    if (fault)
        kd_text_add(why, "'%.*s' %s", KD_SHOWN(word), fault);
    else if (negative)
        *number = -*number;
    return !fault;
}

uint64_t kd_word_hash(kd_word word) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < word.length; i++)
        hash = (hash ^ (unsigned char)word.at[i]) * UINT64_C(0x100000001b3);
    return hash;
}
