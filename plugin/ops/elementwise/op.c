#include "context.h"
#include "elementwise/args.h"
#include "ops/layer.h"
#include "sized.h"

static const char *const ops[] = {"copy", "add", "mul", "swiglu", NULL};

static const kd_key keys[] = {
    KD_DESCRIBE_ROW_KEYS(KD_FLOAT_TYPES, KD_KEY_AS_DTYPE),
    [KD_KEY_FLAVOUR] = {"op", ops},
    [KD_KEY_Q] = {"q", kd_flag_words},
    [KD_KEY_B] = {"b", kd_dtype_words, KD_FLOAT_TYPES, KD_KEY_AS_DTYPE},
};

KD_DEFINE_OP(elementwise, keys, kd_check_problem_with_codes);

static kd_status check_b(const kd_elementwise_args *args) {
    if (args->b && args->op == KD_ELEMENTWISE_COPY)
        return kd_fail(KD_INVALID_ARGUMENT, "b is given, but op=copy takes none");
    if (!args->b && (args->op == KD_ELEMENTWISE_ADD || args->op == KD_ELEMENTWISE_MUL))
        return kd_fail(KD_INVALID_ARGUMENT, "b is NULL, but op=%s needs it", ops[args->op]);
    return KD_OK;
}

kd_status kd_elementwise(kd_context *context, const kd_elementwise_args *args, const kd_call *call) {
    kd_operand operands[] = {
        [KD_LAYER_X] = {"a", args->a, KD_FLOAT_TYPES, KD_IN_PLACE},
        [KD_LAYER_Y] = {"y", args->y, KD_FLOAT_TYPES, KD_OUTPUT},
        [KD_LAYER_OTHER] = {"b", args->b, KD_FLOAT_TYPES, KD_IN_PLACE | KD_OPTIONAL},
        [KD_LAYER_Q] = KD_Q_OPERANDS(args),
    };
    const kd_operand *a = &operands[KD_LAYER_X];
    KD_TRY(kd_operands_check(operands, KD_COUNT(operands), call));
    KD_TRY(kd_check_same_shape(&operands[KD_LAYER_Y], a));
    KD_TRY(kd_check_broadcasts(&operands[KD_LAYER_OTHER], a));
    KD_TRY(kd_check_codes(&operands[KD_LAYER_Q], &operands[KD_LAYER_Y]));
    KD_TRY(kd_check_word(&keys[KD_KEY_FLAVOUR], args->op));
    KD_TRY(check_b(args));
    KD_TRY(kd_check_reserved(args->reserved));

    kd_elementwise_work work = {.q_scale = args->q_scale ? args->q_scale->data : NULL,
                                .alpha = args->alpha ? *args->alpha : 1,
                                .op = args->op};
    kd_problem problem = {&kd_op_elementwise,
                          {[KD_KEY_FLAVOUR] = args->op,
                           [KD_KEY_Q] = args->q != NULL,
                           [KD_KEY_B] = (args->b ? args->b : args->a)->dtype}};
    if (args->q)
        kd_canonical_lines(operands, KD_SPACE_OPERANDS, false, &work.space, &problem);
    else
        kd_canonical_elements(operands, KD_LAYER_Q, &work.space, &problem);
    return kd_dispatch(context, &problem, a->count ? &work : NULL, call);
}
