#include "ops/layer.h"

#include <inttypes.h>

kd_status kd_check_vector(const kd_operand *operand, int64_t length) {
    const kd_tensor *tensor = operand->tensor;
    if (!tensor || (tensor->rank == 1 && tensor->shape[0] == length))
        return KD_OK;
    return kd_fail_shape(operand, "it must be [%" PRId64 "]", length);
}

static kd_status check_without_gaps(const kd_operand *operand) {
    const kd_tensor *tensor = operand->tensor;
    int64_t stride = 1;
    for (int axis = tensor->rank - 1; operand->count && axis >= 0; stride *= tensor->shape[axis--])
        if (tensor->shape[axis] > 1 && tensor->strides[axis] != stride)
            return kd_fail(KD_INVALID_ARGUMENT,
                           "%s has stride %" PRId64 " on axis %d, but it must be row-major without gaps",
                           operand->name, tensor->strides[axis], axis);
    return KD_OK;
}

kd_status kd_check_codes(const kd_operand *q, const kd_operand *y) {
    const kd_operand *scale = q + 1;
    if (!q->tensor != !scale->tensor)
        return kd_fail(KD_INVALID_ARGUMENT, "q and q_scale go together, but %s is NULL",
                       q->tensor ? scale->name : q->name);
    if (!q->tensor)
        return KD_OK;
    KD_TRY(kd_check_same_shape(q, y));
    kd_tensor blocks = *y->tensor;
    if (!blocks.rank || blocks.shape[blocks.rank - 1] % KD_CODE_BLOCK)
        return kd_fail_shape(q, "its last length must be a multiple of 32");
    blocks.shape[blocks.rank - 1] /= KD_CODE_BLOCK;
    KD_TRY(kd_check_same_shape(scale, &(kd_operand){"q in blocks of 32", &blocks}));
    KD_TRY(check_without_gaps(q));
    return check_without_gaps(scale);
}

kd_status kd_check_per_row(const kd_operand *operand, const kd_operand *model) {
    kd_tensor rows = *model->tensor;
    rows.rank--;
    return kd_check_broadcasts(operand, &(kd_operand){"the rows", &rows});
}

kd_status kd_check_problem_with_codes(const kd_problem *problem) {
    if (problem->key[KD_KEY_Q] && problem->key[KD_KEY_COLS] % KD_CODE_BLOCK)
        return kd_fail(KD_INVALID_ARGUMENT, "q needs cols to be a multiple of 32, but it is %" PRId64,
                       problem->key[KD_KEY_COLS]);
    return kd_check_flat_problem(problem);
}

kd_vector kd_vector_of(const kd_operand *operand) {
    bool has_stride = operand->count > 1;
    return (kd_vector){kd_view_of(operand->tensor), has_stride ? operand->tensor->strides[0] : 1};
}

/* In a transposed tensor, one of the other axes lies closer in memory than the last. */
static void count_inner_as_rows(kd_space *space, kd_problem *problem) {
    kd_dims *rows = &space->rows;
    for (int64_t d = rows->rank++; d > 0; d--)
        rows->dim[d] = rows->dim[d - 1];
    rows->dim[0] = space->inner;
    rows->count *= space->inner.size;
    space->inner = (kd_dim){.size = 1};
    problem->key[KD_KEY_ROWS] = rows->count;
    problem->key[KD_KEY_INNER] = 1;
    problem->key[KD_KEY_LAYOUT] = KD_LAYOUT_STRIDED;
}

void kd_canonical_lines(const kd_operand *operands, int count, bool other_per_row, kd_space *space,
                        kd_problem *problem) {
    kd_operand lined_up[KD_SPACE_OPERANDS];
    kd_tensor column;
    for (int i = 0; i < count; i++)
        lined_up[i] = operands[i];
    if (other_per_row) {
        column = *operands[KD_LAYER_OTHER].tensor;
        column.shape[column.rank++] = 1;
        lined_up[KD_LAYER_OTHER].tensor = &column;
    }

    kd_axes axes;
    kd_axes_init(&axes, lined_up, count);
    axes.reduced = KD_AXIS(axes.rank - 1);
    axes.per_row = (uint32_t)other_per_row << KD_LAYER_OTHER;
    kd_canonical_rows(&axes, lined_up, count, space, problem);
    if (space->inner.size > 1)
        count_inner_as_rows(space, problem);
}
