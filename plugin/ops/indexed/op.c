#include "indexed/args.h"
#include "ops/layer.h"

KD_IMPLEMENT_OP(gather, kd_gather_kernels, kd_check_flat_problem);
KD_IMPLEMENT_OP(scatter, kd_scatter_kernels, kd_check_flat_problem);

static kd_status check_shapes(const kd_operand *table, const kd_operand *listed, const kd_operand *indices) {
    const kd_tensor *tensor = table->tensor, *wanted = listed->tensor;
    bool fits = tensor->rank == wanted->rank;
    for (int axis = 0; fits && axis < tensor->rank; axis++)
        fits = axis == tensor->rank - 2 || tensor->shape[axis] == wanted->shape[axis];
    if (!fits)
        return kd_fail_shape(table, "it may differ only in its number of rows from %s, whose shape is %s",
                             listed->name, kd_format_shape(wanted).text);
    return kd_check_per_row(indices, wanted);
}

static kd_status run(kd_op_call *call, bool gathers) {
    kd_operand *table = &call->operand[gathers ? KD_LAYER_X : KD_LAYER_Y];
    const kd_operand *listed = &call->operand[gathers ? KD_LAYER_Y : KD_LAYER_X];
    KD_TRY(kd_check_least_rank(listed, 2));
    KD_TRY(kd_check_least_rank(table, 2));
    KD_TRY(check_shapes(table, listed, &call->operand[KD_LAYER_OTHER]));

    kd_tensor row_0 = *table->tensor;
    int row_axis = row_0.rank - 2;
    int64_t step = kd_stride_of(table, row_axis);
    kd_indexed_work work = {.table_rows = row_0.shape[row_axis],
                            .x_step = gathers ? step : 0,
                            .y_step = gathers ? 0 : step,
                            .gathers = gathers};
    row_0.shape[row_axis] = listed->tensor->shape[row_axis];
    row_0.strides[row_axis] = 0;
    table->tensor = &row_0;

    kd_canonical_last_axis(call, call->operand_count, true, &work.space);
    int64_t *layout = &call->problem.key[KD_KEY_LAYOUT];
    if (*layout == KD_LAYOUT_ALIGNED && step * kd_dtype_bits(row_0.dtype) % 128)
        *layout = KD_LAYOUT_DENSE;
    kd_status status = kd_run(call, &work, listed->count);
    table->tensor = NULL; /* row_0 ends here */
    return status;
}

kd_status kd_run_gather(kd_op_call *call, const kd_gather_args *args) {
    (void)args;
    return run(call, true);
}

kd_status kd_run_scatter(kd_op_call *call, const kd_scatter_args *args) {
    (void)args;
    return run(call, false);
}
