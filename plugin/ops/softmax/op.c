#include "context.h"
#include "ops/canonical.h"
#include "sized.h"
#include "softmax/args.h"

static const char *const algos[] = {"accurate", "fast", "log", NULL};
static const char *const masked_rows[] = {"nan", "zero", NULL};

static const kd_key forward_keys[] = {
    KD_DESCRIBE_ROW_KEYS(KD_FLOAT_TYPES, KD_KEY_AS_DTYPE),
    [KD_KEY_ALGO] = {"algo", algos},
    [KD_KEY_MASK] = {"mask", kd_optional_type_words},
    [KD_KEY_MASKED_ROWS] = {"masked_rows", masked_rows},
};

static const kd_key backward_keys[] = {
    KD_DESCRIBE_ROW_KEYS(KD_FLOAT_TYPES, KD_KEY_AS_DTYPE),
    [KD_KEY_ALGO] = {"algo", algos},
    [KD_KEY_DY] = {"dy", kd_dtype_words, KD_FLOAT_TYPES, KD_KEY_AS_DTYPE},
};

KD_DEFINE_OP(softmax, forward_keys, kd_check_row_problem);
KD_DEFINE_OP(softmax_backward, backward_keys, kd_check_row_problem);

kd_status kd_softmax(kd_context *context, const kd_softmax_args *args, const kd_call *call) {
    kd_operand operands[] = {
        [KD_SOFTMAX_X] = {"x", args->x, KD_FLOAT_TYPES, KD_IN_PLACE},
        [KD_SOFTMAX_Y] = {"y", args->y, KD_FLOAT_TYPES, KD_OUTPUT},
        [KD_SOFTMAX_MASK] = {"mask", args->mask, KD_FLOAT_TYPES, KD_OPTIONAL},
    };
    const kd_operand *x = &operands[KD_SOFTMAX_X];
    KD_TRY(kd_operands_check(operands, KD_COUNT(operands), call));
    KD_TRY(kd_check_same_shape(&operands[KD_SOFTMAX_Y], x));
    KD_TRY(kd_check_broadcasts(&operands[KD_SOFTMAX_MASK], x));
    KD_TRY(kd_check_word(&forward_keys[KD_KEY_ALGO], args->algo));
    KD_TRY(kd_check_word(&forward_keys[KD_KEY_MASKED_ROWS], args->masked_rows));
    kd_axes axes;
    kd_axes_init(&axes, operands, KD_COUNT(operands));
    KD_TRY(kd_reduced_axes(args->axes, x, &axes.reduced));

    kd_softmax_work work = {.blend = kd_blend_of(args->alpha, args->beta),
                            .scale = args->scale ? *args->scale : 1,
                            .algo = args->algo,
                            .masked_rows = args->masked_rows};
    kd_problem problem = {&kd_op_softmax,
                          {[KD_KEY_ALGO] = args->algo,
                           [KD_KEY_MASK] = kd_optional_type_of(args->mask),
                           [KD_KEY_MASKED_ROWS] = args->masked_rows}};
    kd_canonical_rows(&axes, operands, KD_COUNT(operands), &work.space, &problem);
    return kd_dispatch(context, &problem, x->count ? &work : NULL, call);
}

kd_status kd_softmax_backward(kd_context *context, const kd_softmax_backward_args *args,
                              const kd_call *call) {
    kd_operand operands[] = {
        [KD_SOFTMAX_BACKWARD_Y] = {"y", args->y, KD_FLOAT_TYPES, KD_IN_PLACE},
        [KD_SOFTMAX_BACKWARD_DX] = {"dx", args->dx, KD_FLOAT_TYPES, KD_OUTPUT},
        [KD_SOFTMAX_BACKWARD_DY] = {"dy", args->dy, KD_FLOAT_TYPES, KD_IN_PLACE},
    };
    const kd_operand *y = &operands[KD_SOFTMAX_BACKWARD_Y];
    KD_TRY(kd_operands_check(operands, KD_COUNT(operands), call));
    KD_TRY(kd_check_same_shape(&operands[KD_SOFTMAX_BACKWARD_DY], y));
    KD_TRY(kd_check_same_shape(&operands[KD_SOFTMAX_BACKWARD_DX], y));
    KD_TRY(kd_check_word(&backward_keys[KD_KEY_ALGO], args->algo));
    KD_TRY(kd_check_reserved(args->reserved));
    kd_axes axes;
    kd_axes_init(&axes, operands, KD_COUNT(operands));
    KD_TRY(kd_reduced_axes(args->axes, y, &axes.reduced));

    kd_softmax_backward_work work = {.blend = kd_blend_of(args->alpha, args->beta), .algo = args->algo};
    kd_problem problem = {&kd_op_softmax_backward,
                          {[KD_KEY_ALGO] = args->algo, [KD_KEY_DY] = args->dy->dtype}};
    kd_canonical_rows(&axes, operands, KD_COUNT(operands), &work.space, &problem);
    return kd_dispatch(context, &problem, y->count ? &work : NULL, call);
}
