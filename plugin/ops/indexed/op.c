#include "context.h"
#include "indexed/args.h"
#include "ops/layer.h"

static const kd_key keys[] = {KD_DESCRIBE_ROW_KEYS(KD_FLOAT_TYPES, KD_KEY_AS_DTYPE)};

KD_DEFINE_OP(gather, keys, kd_check_flat_problem);
KD_DEFINE_OP(scatter, keys, kd_check_flat_problem);

static kd_status check_shapes(const kd_operand *table, const kd_operand *listed, const kd_operand *indices) {
    const kd_tensor *tensor = table->tensor, *wanted = listed->tensor;
    bool fits = tensor->rank == wanted->rank;
    for (int axis = 0; fits && axis < tensor->rank; axis++)
        fits = axis == tensor->rank - 2 || tensor->shape[axis] == wanted->shape[axis];
    if (!fits)
        return kd_fail_shape(table, "it may differ only in its number of rows from %s, whose shape is %s",
                             listed->name, kd_format_shape(wanted).text);
    return kd_check_per_row(indices, listed);
}

static kd_status run(kd_context *context, const kd_gather_args *args, bool gathers, const kd_call *call) {
    kd_operand operands[] = {
        [KD_LAYER_X] = {"x", args->x, KD_FLOAT_TYPES, KD_INPUT},
        [KD_LAYER_Y] = {"y", args->y, KD_FLOAT_TYPES, KD_OUTPUT},
        [KD_LAYER_OTHER] = {"indices", args->indices, KD_TYPE(KD_I32) | KD_TYPE(KD_I64), KD_INPUT},
    };
    kd_operand *table = &operands[gathers ? KD_LAYER_X : KD_LAYER_Y];
    const kd_operand *listed = &operands[gathers ? KD_LAYER_Y : KD_LAYER_X];
    KD_TRY(kd_operands_check(operands, KD_COUNT(operands), call));
    KD_TRY(kd_check_least_rank(listed, 2));
    KD_TRY(kd_check_least_rank(table, 2));
    KD_TRY(check_shapes(table, listed, &operands[KD_LAYER_OTHER]));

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

    kd_problem problem = {gathers ? &kd_op_gather : &kd_op_scatter};
    kd_canonical_lines(operands, KD_COUNT(operands), true, &work.space, &problem);
    if (problem.key[KD_KEY_LAYOUT] == KD_LAYOUT_ALIGNED && step * kd_dtype_bits(row_0.dtype) % 128)
        problem.key[KD_KEY_LAYOUT] = KD_LAYOUT_DENSE;
    return kd_dispatch(context, &problem, listed->count ? &work : NULL, call);
}

kd_status kd_gather(kd_context *context, const kd_gather_args *args, const kd_call *call) {
    return run(context, args, true, call);
}

kd_status kd_scatter(kd_context *context, const kd_scatter_args *args, const kd_call *call) {
    return run(context, args, false, call);
}
