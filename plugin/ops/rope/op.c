#include "ops/layer.h"
#include "rope/args.h"

#include <inttypes.h>
#include <math.h>

KD_IMPLEMENT_OP(rope, kd_rope_kernels, kd_check_flat_problem);

enum { POSITIONS = KD_LAYER_OTHER, DIVISORS };

kd_status kd_run_rope(kd_op_call *call, const kd_rope_args *args) {
    const kd_operand *operand = call->operand;
    KD_TRY(kd_check_least_rank(&operand[KD_LAYER_X], 1));
    KD_TRY(kd_check_per_row(&operand[POSITIONS], args->x));
    int64_t length = kd_last_length(args->x), dims = args->dims ? args->dims : length;
    if (dims < 0 || dims % 2 || dims > length || dims > INT32_MAX)
        return kd_fail(KD_INVALID_ARGUMENT,
                       "dims is %" PRId64
                       "; it must be even, below 2^31 and at most x's last length, %" PRId64,
                       dims, length);
    KD_TRY(kd_check_vector(&operand[DIVISORS], dims / 2));

    double scale = kd_factor_value(args->scale);
    bool halves = args->pairs == KD_ROPE_HALVES;
    kd_rope_work work = {.divisors = kd_vector_of(&operand[DIVISORS]),
                         .ratio = dims ? pow(args->base != 0 ? args->base : 10000, -2.0 / (double)dims) : 1,
                         .scale = scale,
                         .yarn_gain = (1 - scale) * args->yarn_mix,
                         .yarn_low = args->yarn_low,
                         .yarn_slope = 1 / fmax(0.001, (double)args->yarn_high - args->yarn_low),
                         .length = length,
                         .pair_count = (int32_t)(dims / 2),
                         .step = halves ? 1 : 2,
                         .partner = halves ? (int32_t)(dims / 2) : 1};
    kd_canonical_last_axis(call, POSITIONS + 1, true, &work.space);
    work.space.cols.count = work.space.dim[KD_COL].size = kd_ceil_div(length, 2);
    return kd_run(call, &work, operand[KD_LAYER_X].count);
}
