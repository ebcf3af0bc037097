#include "context.h"
#include "gelu/args.h"
#include "ops/canonical.h"

static const char *const forms[] = {"erf", "tanh", "quick", NULL};

static const kd_key forward_keys[] = {
    KD_DESCRIBE_ROW_KEYS(KD_FLOAT_TYPES, KD_KEY_AS_DTYPE),
    [KD_KEY_FORM] = {"form", forms},
    [KD_KEY_GATE] = {"gate", kd_optional_type_words},
};

static const kd_key backward_keys[] = {
    KD_DESCRIBE_ROW_KEYS(KD_FLOAT_TYPES, KD_KEY_AS_DTYPE),
    [KD_KEY_FORM] = {"form", forms},
    [KD_KEY_GATE] = {"dy", kd_dtype_words, KD_FLOAT_TYPES, KD_KEY_AS_DTYPE},
};

KD_DEFINE_OP(gelu, forward_keys, kd_check_flat_problem);
KD_DEFINE_OP(gelu_backward, backward_keys, kd_check_flat_problem);

enum { OPERANDS = KD_GELU_FACTOR + 1 };

static kd_status run(kd_context *context, const kd_operand *operands, kd_problem *problem, kd_blend blend,
                     int32_t form, const kd_call *call) {
    KD_TRY(kd_check_same_shape(&operands[KD_GELU_OUT], &operands[KD_GELU_X]));
    KD_TRY(kd_check_word(&forward_keys[KD_KEY_FORM], form));
    problem->key[KD_KEY_FORM] = form;
    kd_gelu_work work = {.blend = blend, .form = form};
    kd_canonical_elements(operands, OPERANDS, &work.space, problem);
    return kd_dispatch(context, problem, operands[KD_GELU_X].count ? &work : NULL, call);
}

kd_status kd_gelu(kd_context *context, const kd_gelu_args *args, const kd_call *call) {
    kd_operand operands[OPERANDS] = {
        [KD_GELU_X] = {"x", args->x, KD_FLOAT_TYPES, KD_IN_PLACE},
        [KD_GELU_OUT] = {"y", args->y, KD_FLOAT_TYPES, KD_OUTPUT},
        [KD_GELU_FACTOR] = {"gate", args->gate, KD_FLOAT_TYPES, KD_IN_PLACE | KD_OPTIONAL},
    };
    KD_TRY(kd_operands_check(operands, OPERANDS, call));
    KD_TRY(kd_check_broadcasts(&operands[KD_GELU_FACTOR], &operands[KD_GELU_X]));
    kd_problem problem = {&kd_op_gelu, {[KD_KEY_GATE] = kd_optional_type_of(args->gate)}};
    return run(context, operands, &problem, kd_blend_of(args->alpha, args->beta), args->form, call);
}

kd_status kd_gelu_backward(kd_context *context, const kd_gelu_backward_args *args, const kd_call *call) {
    kd_operand operands[OPERANDS] = {
        [KD_GELU_X] = {"x", args->x, KD_FLOAT_TYPES, KD_IN_PLACE},
        [KD_GELU_OUT] = {"dx", args->dx, KD_FLOAT_TYPES, KD_OUTPUT},
        [KD_GELU_FACTOR] = {"dy", args->dy, KD_FLOAT_TYPES, KD_IN_PLACE},
    };
    KD_TRY(kd_operands_check(operands, OPERANDS, call));
    KD_TRY(kd_check_same_shape(&operands[KD_GELU_FACTOR], &operands[KD_GELU_X]));
    kd_problem problem = {&kd_op_gelu_backward, {[KD_KEY_GATE] = args->dy->dtype}};
    return run(context, operands, &problem, kd_blend_of(args->alpha, args->beta), args->form, call);
}
