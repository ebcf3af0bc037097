#include "context.h"
#include "ops/layer.h"
#include "rope/args.h"

#include <inttypes.h>
#include <math.h>

static const char *const pairs[] = {"adjacent", "halves", NULL};

static const kd_key keys[] = {
    KD_DESCRIBE_ROW_KEYS(KD_FLOAT_TYPES, KD_KEY_AS_DTYPE),
    [KD_KEY_FLAVOUR] = {"pairs", pairs},
};

KD_DEFINE_OP(rope, keys, kd_check_flat_problem);

enum { DIVISORS = KD_LAYER_OTHER + 1 };

static kd_status check_options(const kd_rope_args *args, int64_t dims, int64_t length) {
    if (dims < 0 || dims % 2 || dims > length || dims > INT32_MAX)
        return kd_fail(KD_INVALID_ARGUMENT,
                       "dims is %" PRId64
                       "; it must be even, below 2^31 and at most x's last length, %" PRId64,
                       dims, length);
    if (!isfinite(args->base) || args->base < 0)
        return kd_fail(KD_INVALID_ARGUMENT, "base must be finite and not negative");
    if (!isfinite(args->yarn_mix) || !isfinite(args->yarn_low) || !isfinite(args->yarn_high))
        return kd_fail(KD_INVALID_ARGUMENT, "yarn_mix, yarn_low and yarn_high must be finite");
    return kd_check_word(&keys[KD_KEY_FLAVOUR], args->pairs);
}

kd_status kd_rope(kd_context *context, const kd_rope_args *args, const kd_call *call) {
    kd_operand operands[] = {
        [KD_LAYER_X] = {"x", args->x, KD_FLOAT_TYPES, KD_IN_PLACE},
        [KD_LAYER_Y] = {"y", args->y, KD_FLOAT_TYPES, KD_OUTPUT},
        [KD_LAYER_OTHER] = {"positions", args->positions, KD_TYPE(KD_I32) | KD_TYPE(KD_I64), KD_INPUT},
        [DIVISORS] = {"divisors", args->divisors, KD_FLOAT_TYPES, KD_OPTIONAL},
    };
    const kd_operand *x = &operands[KD_LAYER_X];
    KD_TRY(kd_operands_check(operands, KD_COUNT(operands), call));
    KD_TRY(kd_check_least_rank(x, 1));
    KD_TRY(kd_check_same_shape(&operands[KD_LAYER_Y], x));
    KD_TRY(kd_check_per_row(&operands[KD_LAYER_OTHER], x));
    int64_t length = kd_last_length(args->x), dims = args->dims ? args->dims : length;
    KD_TRY(check_options(args, dims, length));
    KD_TRY(kd_check_vector(&operands[DIVISORS], dims / 2));

    double scale = args->scale ? *args->scale : 1;
    bool halves = args->pairs == KD_ROPE_HALVES;
    kd_rope_work work = {.divisors = kd_vector_of(&operands[DIVISORS]),
                         .ratio = dims ? pow(args->base != 0 ? args->base : 10000, -2.0 / (double)dims) : 1,
                         .scale = scale,
                         .yarn_gain = (1 - scale) * args->yarn_mix,
                         .yarn_low = args->yarn_low,
                         .yarn_slope = 1 / fmax(0.001, (double)args->yarn_high - args->yarn_low),
                         .length = length,
                         .alpha = args->alpha ? *args->alpha : 1,
                         .pair_count = (int32_t)(dims / 2),
                         .step = halves ? 1 : 2,
                         .partner = halves ? (int32_t)(dims / 2) : 1};
    kd_problem problem = {&kd_op_rope, {[KD_KEY_FLAVOUR] = args->pairs}};
    kd_canonical_lines(operands, DIVISORS, true, &work.space, &problem);
    work.space.cols.count = work.space.cols.dim[0].size = kd_ceil_div(length, 2);
    return kd_dispatch(context, &problem, x->count ? &work : NULL, call);
}
