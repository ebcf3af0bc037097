/* From what a person wrote to an op, key, kernel, parameter or target, in any letter case.
 * A failure sets the thread's error message, with the nearest name and the valid ones. */
#ifndef KD_CONFIG_NAMES_H
#define KD_CONFIG_NAMES_H

#include "notation/word.h"
#include "op.h"

/* These give an index, or -1. `names` ends in NULL, and `what` says what they are, as "key". */
int kd_find_name(const char *const *names, const char *what, kd_word word);
int kd_find_op(kd_word word);
int kd_find_key(const kd_op *op, kd_word word);
int kd_find_key_word(const kd_key *key, kd_word word);
int kd_find_kernel(const kd_op *op, const kd_target *target, kd_word word);
int kd_find_param(const kd_kernel *kernel, kd_word word);

/* NULL if unknown. */
const kd_target *kd_find_target(kd_word word);

#endif
