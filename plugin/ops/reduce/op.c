#include "context.h"
#include "ops/canonical.h"
#include "reduce/args.h"

static const char *const ops[] = {"sum",   "prod",  "min",   "max",       "amax", "mean",
                                  "norm1", "norm2", "sumsq", "logsumexp", NULL};
static const char *const nan_policies[] = {"propagate", "skip", NULL};

static const kd_key keys[] = {
    KD_DESCRIBE_ROW_KEYS(KD_FLOAT_TYPES, KD_KEY_AS_DTYPE),
    [KD_KEY_OP] = {"op", ops},
    [KD_KEY_NAN] = {"nan", nan_policies},
    [KD_KEY_INDICES] = {"indices", kd_flag_words},
};

static kd_status check(const kd_problem *problem) {
    int64_t op = problem->key[KD_KEY_OP];
    if (problem->key[KD_KEY_INDICES] && op != KD_REDUCE_MIN && op != KD_REDUCE_MAX && op != KD_REDUCE_AMAX)
        return kd_fail(KD_INVALID_ARGUMENT, "indices are for min, max and amax, but op is %s", ops[op]);
    return kd_check_row_problem(problem);
}

KD_DEFINE_OP(reduce, keys, check);

static kd_status check_result_shape(const kd_operand *y, const kd_operand *x, uint32_t reduced) {
    kd_tensor wanted = *x->tensor;
    for (int axis = 0; axis < wanted.rank; axis++)
        if (reduced >> axis & 1)
            wanted.shape[axis] = 1;
    return kd_check_same_shape(y, &(kd_operand){"x reduced over axes", &wanted});
}

kd_status kd_reduce(kd_context *context, const kd_reduce_args *args, const kd_call *call) {
    kd_operand operands[] = {
        [KD_REDUCE_X] = {"x", args->x, KD_FLOAT_TYPES, KD_INPUT},
        [KD_REDUCE_Y] = {"y", args->y, KD_FLOAT_TYPES, KD_OUTPUT},
        [KD_REDUCE_INDICES] = {"indices", args->indices, KD_TYPE(KD_I64), KD_OUTPUT | KD_OPTIONAL},
    };
    const kd_operand *x = &operands[KD_REDUCE_X], *y = &operands[KD_REDUCE_Y];
    KD_TRY(kd_operands_check(operands, KD_COUNT(operands), call));
    uint32_t reduced;
    KD_TRY(kd_reduced_axes(args->axes, x, &reduced));
    KD_TRY(check_result_shape(y, x, reduced));
    KD_TRY(kd_check_same_shape(&operands[KD_REDUCE_INDICES], y));
    KD_TRY(kd_check_word(&keys[KD_KEY_OP], args->op));
    KD_TRY(kd_check_word(&keys[KD_KEY_NAN], args->nan));

    kd_axes axes;
    kd_axes_init(&axes, operands, KD_COUNT(operands));
    axes.reduced = reduced;
    axes.keep_col_order = args->indices;
    axes.per_row = 1 << KD_REDUCE_Y | 1 << KD_REDUCE_INDICES;

    kd_reduce_work work = {.blend = kd_blend_of(args->alpha, args->beta), .op = args->op, .nan = args->nan};
    kd_problem problem = {
        &kd_op_reduce,
        {[KD_KEY_OP] = args->op, [KD_KEY_NAN] = args->nan, [KD_KEY_INDICES] = args->indices != NULL}};
    kd_canonical_rows(&axes, operands, KD_COUNT(operands), &work.space, &problem);
    return kd_dispatch(context, &problem, y->count ? &work : NULL, call);
}
