#include "context.h"
#include "norm/args.h"
#include "ops/layer.h"

#include <math.h>

static const char *const kinds[] = {"rms", "layer", NULL};

static const kd_key keys[] = {
    KD_DESCRIBE_ROW_KEYS(KD_FLOAT_TYPES, KD_KEY_AS_DTYPE),
    [KD_KEY_FLAVOUR] = {"kind", kinds},
    [KD_KEY_Q] = {"q", kd_flag_words},
};

KD_DEFINE_OP(norm, keys, kd_check_problem_with_codes);

enum { WEIGHT = KD_LAYER_OTHER, BIAS = KD_LAYER_Q + 2 };

kd_status kd_norm(kd_context *context, const kd_norm_args *args, const kd_call *call) {
    kd_operand operands[] = {
        [KD_LAYER_X] = {"x", args->x, KD_FLOAT_TYPES, KD_IN_PLACE},
        [KD_LAYER_Y] = {"y", args->y, KD_FLOAT_TYPES, KD_OUTPUT},
        [WEIGHT] = {"weight", args->weight, KD_FLOAT_TYPES, KD_OPTIONAL},
        [KD_LAYER_Q] = KD_Q_OPERANDS(args),
        [BIAS] = {"bias", args->bias, KD_FLOAT_TYPES, KD_OPTIONAL},
    };
    const kd_operand *x = &operands[KD_LAYER_X];
    KD_TRY(kd_operands_check(operands, KD_COUNT(operands), call));
    KD_TRY(kd_check_least_rank(x, 1));
    KD_TRY(kd_check_same_shape(&operands[KD_LAYER_Y], x));
    KD_TRY(kd_check_codes(&operands[KD_LAYER_Q], &operands[KD_LAYER_Y]));
    KD_TRY(kd_check_vector(&operands[WEIGHT], kd_last_length(args->x)));
    KD_TRY(kd_check_vector(&operands[BIAS], kd_last_length(args->x)));
    KD_TRY(kd_check_word(&keys[KD_KEY_FLAVOUR], args->kind));
    if (!isfinite(args->eps) || args->eps < 0)
        return kd_fail(KD_INVALID_ARGUMENT, "eps must be finite and not negative");

    kd_norm_work work = {.bias = kd_vector_of(&operands[BIAS]),
                         .q_scale = args->q_scale ? args->q_scale->data : NULL,
                         .eps = args->eps,
                         .kind = args->kind};
    kd_problem problem = {&kd_op_norm, {[KD_KEY_FLAVOUR] = args->kind, [KD_KEY_Q] = args->q != NULL}};
    kd_canonical_lines(operands, KD_SPACE_OPERANDS, false, &work.space, &problem);
    return kd_dispatch(context, &problem, x->count ? &work : NULL, call);
}
