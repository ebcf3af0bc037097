#include "values.h"

#include "message.h"
#include "names.h"

#include <inttypes.h>

static bool read_integer(const char *name, kd_word word, int64_t *number) {
    const char *fault = kd_word_integer(word, number);
    if (fault)
        kd_set_error("%s: '%.*s' %s", name, KD_SHOWN(word), fault);
    return !fault;
}

bool kd_read_value(const kd_key *key, kd_word word, int64_t *value) {
    if (key->words)
        *value = kd_find_key_word(key, word);
    else if (!read_integer(key->name, word, value))
        return false;
    else if (*value < 0)
        kd_set_error("%s: %" PRId64 " is negative", key->name, *value);
    return *value >= 0;
}

bool kd_read_param(const kd_param_info *param, kd_word word, int32_t *value) {
    int64_t number;
    if (!read_integer(param->name, word, &number))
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
