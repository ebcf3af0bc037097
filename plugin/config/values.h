/* The values of keys and parameters, as text. Nothing here depends on the host's locale. */
#ifndef KD_CONFIG_VALUES_H
#define KD_CONFIG_VALUES_H

#include "notation/word.h"
#include "op.h"

/* These give false with the thread's error message set. */
bool kd_read_value(const kd_key *key, kd_word word, int64_t *value);
bool kd_read_param(const kd_param_info *param, kd_word word, int32_t *value);

/* Appends `before` and the value, as kd_append does. */
bool kd_append_value(char *text, size_t size, const char *before, const kd_key *key, int64_t value);

#endif
