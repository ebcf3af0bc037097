/* From what a person wrote to an op, key, value, kernel or parameter, for configs and problems alike.
 * Letter case is ignored. On failure each function adds the cause to `why`, with the nearest valid name. */
#ifndef KD_SELECT_NAMES_H
#define KD_SELECT_NAMES_H

#include "op.h"
#include "text.h"

/* These give an index, or -1. `names` ends in NULL, and `what` says what they are, as "key". */
int kd_find_name(const char *const *names, const char *what, kd_word word, kd_text *why);
int kd_find_op(kd_word word, kd_text *why);
int kd_find_key(const kd_op *op, kd_word word, kd_text *why);
int kd_find_kernel(const kd_op *op, const kd_target *target, kd_word word, kd_text *why);
int kd_find_param(const kd_kernel *kernel, kd_word word, kd_text *why);

/* NULL if unknown. */
const kd_target *kd_find_target(kd_word word, kd_text *why);

bool kd_read_value(const kd_key *key, kd_word word, int64_t *value, kd_text *why);
bool kd_read_param(const kd_param_info *param, kd_word word, int32_t *value, kd_text *why);

void kd_add_value(kd_text *text, const kd_key *key, int64_t value);

#endif
