#include "ops/canonical.h"
#include "reduce/args.h"

static kd_status check(const kd_problem *problem) {
    int64_t op = problem->key[KD_KEY_OP];
    if (problem->key[KD_KEY_INDICES] && op != KD_REDUCE_MIN && op != KD_REDUCE_MAX && op != KD_REDUCE_AMAX)
        return kd_fail(KD_INVALID_ARGUMENT, "indices are for min, max and amax, but op is %s",
                       problem->op->keys[KD_KEY_OP].words[op]);
    return kd_check_row_problem(problem);
}

KD_IMPLEMENT_OP(reduce, kd_reduce_kernels, check);

kd_status kd_run_reduce(kd_op_call *call, const kd_reduce_args *args) {
    const kd_operand *y = &call->operand[KD_REDUCE_Y];
    kd_axes axes;
    uint32_t reduced;
    KD_TRY(kd_reduced_axes(args->axes, &call->operand[KD_REDUCE_X], &reduced));
    kd_tensor result = *args->x;
    kd_op_reduce.fields[KD_REDUCE_Y].shape(args, &result);
    KD_TRY(kd_check_same_shape(y, &result, "x reduced over axes"));
    KD_TRY(kd_check_same_shape(&call->operand[KD_REDUCE_INDICES], args->y, "y"));

    kd_axes_init(&axes, call->operand, call->operand_count);
    axes.reduced = reduced;
    axes.keep_col_order = args->indices;
    axes.per_row = 1 << KD_REDUCE_Y | 1 << KD_REDUCE_INDICES;
    kd_reduce_work work = {0};
    kd_canonical_rows(call, call->operand_count, &axes, &work.space);
    return kd_run(call, &work, y->count);
}
