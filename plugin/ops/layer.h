/* What the ops that work along a tensor's last axis share. */
#ifndef KD_OPS_LAYER_H
#define KD_OPS_LAYER_H

#include "ops/canonical.h"
#include "rows/layer.h"

/* Refuses a tensor of less than that rank. */
static inline kd_status kd_check_least_rank(const kd_operand *operand, int rank) {
    return operand->tensor->rank >= rank ? KD_OK
                                         : kd_fail_shape(operand, "its rank must be at least %d", rank);
}

/* These pass for absent operands. `q` is followed by q_scale. */
kd_status kd_check_vector(const kd_operand *operand, int64_t length);
kd_status kd_check_without_gaps(const kd_operand *operand);
kd_status kd_check_codes(const kd_operand *q);

/* Refuses an operand that does not broadcast to one value for each row of `model`. */
kd_status kd_check_per_row(const kd_operand *operand, const kd_tensor *model);

/* The `check` of an op with a q key. */
kd_status kd_check_problem_with_codes(const kd_problem *problem);

kd_vector kd_vector_of(const kd_operand *operand);

/* Takes the first `count` operands, in the order of KD_LAYER_X. With `other_per_row`, KD_LAYER_OTHER is the
 * last of them, and lacks the last axis. */
void kd_canonical_last_axis(kd_op_call *call, int count, bool other_per_row, kd_space *space);

#endif
