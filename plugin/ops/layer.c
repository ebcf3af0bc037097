#include "ops/layer.h"

#include <inttypes.h>

kd_status kd_check_vector(const kd_operand *operand, int64_t length) {
    const kd_tensor *tensor = operand->tensor;
    if (!tensor || (tensor->rank == 1 && tensor->shape[0] == length))
        return KD_OK;
    return kd_fail_shape(operand, "it must be [%" PRId64 "]", length);
}

kd_status kd_check_without_gaps(const kd_operand *operand) {
    const kd_tensor *tensor = operand->tensor;
    int64_t stride = 1;
    for (int axis = tensor->rank - 1; operand->count && axis >= 0; stride *= tensor->shape[axis--])
        if (tensor->shape[axis] > 1 && tensor->strides[axis] != stride)
            return kd_fail(KD_INVALID_ARGUMENT,
                           "%s has stride %" PRId64 " on axis %d, but it must be row-major without gaps",
                           operand->name, tensor->strides[axis], axis);
    return KD_OK;
}

kd_status kd_check_codes(const kd_operand *q) {
    const kd_operand *scale = q + 1;
    if (!q->tensor != !scale->tensor)
        return kd_fail(KD_INVALID_ARGUMENT, "q and q_scale go together, but %s is NULL",
                       q->tensor ? scale->name : q->name);
    if (!q->tensor)
        return KD_OK;
    KD_TRY(kd_check_least_rank(q, 1));
    kd_tensor blocks = *q->tensor;
    blocks.shape[blocks.rank - 1] /= KD_CODE_BLOCK;
    KD_TRY(kd_check_same_shape(scale, &blocks, "q in whole blocks of 32"));
    KD_TRY(kd_check_without_gaps(q));
    return kd_check_without_gaps(scale);
}

kd_status kd_check_per_row(const kd_operand *operand, const kd_tensor *model) {
    kd_tensor rows = *model;
    rows.rank--;
    return kd_check_broadcasts(operand, &rows, "the rows");
}

kd_status kd_check_problem_with_codes(const kd_problem *problem) {
    if (problem->key[KD_KEY_Q] && problem->key[KD_KEY_COLS] % KD_CODE_BLOCK)
        return kd_fail(KD_INVALID_ARGUMENT, "q needs cols to be a multiple of 32, but it is %" PRId64,
                       problem->key[KD_KEY_COLS]);
    return kd_check_flat_problem(problem);
}

kd_vector kd_vector_of(const kd_operand *operand) {
    bool has_stride = operand->count > 1;
    return (kd_vector){operand->view, has_stride ? operand->tensor->strides[0] : 1};
}

void kd_canonical_last_axis(kd_op_call *call, int count, bool other_per_row, kd_space *space) {
    kd_axes axes;
    kd_axes_init(&axes, call->operand, other_per_row ? KD_LAYER_OTHER : count);
    if (other_per_row)
        kd_axes_bind(&axes, call->operand, KD_LAYER_OTHER, axes.rank - 1);
    axes.reduced = KD_AXIS(axes.rank - 1);
    axes.per_row = (uint32_t)other_per_row << KD_LAYER_OTHER;
    axes.without_inner = true;
    kd_canonical_rows(call, count, &axes, space);
}
