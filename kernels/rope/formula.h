/* One pair's rotation, for GPUs and CPUs. The angle is formed in double: in fp32 it would be off by
 * 0.01 at position 100000. */
#ifndef KD_ROPE_FORMULA_H
#define KD_ROPE_FORMULA_H

#include "arch/convert.h"
#include "rope/args.h"

#define KD_TWO_PI 6.283185307179586

typedef struct kd_rotation {
    float cos, sin;
} kd_rotation;

/* In whole turns per position. */
KD_INLINE double kd_rope_frequency(const kd_rope_work *work, int32_t pair) {
    double ramp = __builtin_fmin(__builtin_fmax((pair - work->yarn_low) * work->yarn_slope, 0), 1);
    double frequency = (work->scale + work->yarn_gain * (1 - ramp)) * (1 / KD_TWO_PI);
    double power = work->ratio;
    for (int32_t bits = pair; bits; bits >>= 1, power *= power)
        frequency *= bits & 1 ? power : 1;
    if (!work->divisors.view.data)
        return frequency;
    /* One Newton step, as dividing doubles is slow on most GPUs. */
    float divisor = kd_load(work->divisors.view, pair * work->divisors.stride);
    double inverse = 1 / divisor;
    return frequency * inverse * (2 - divisor * inverse);
}

/* Taylor series within an eighth of a turn of an axis, where they are good to 3e-8. */
KD_INLINE kd_rotation kd_rope_rotation(double turns, float alpha) {
    float fraction = (float)(turns - __builtin_rint(turns)), quarters = __builtin_rintf(4 * fraction);
    float x = (fraction - quarters / 4) * (float)KD_TWO_PI, xx = x * x;
    float sin = x + x * xx * (-1.0f / 6 + xx * (1.0f / 120 + xx * (-1.0f / 5040 + xx * (1.0f / 362880))));
    float cos = 1 + xx * (-1.0f / 2 + xx * (1.0f / 24 + xx * (-1.0f / 720 + xx * (1.0f / 40320))));
    if (__builtin_fabsf(quarters) == 1)
        return (kd_rotation){-quarters * alpha * sin, quarters * alpha * cos};
    float signed_alpha = quarters == 0 ? alpha : -alpha;
    return (kd_rotation){signed_alpha * cos, signed_alpha * sin};
}

/* Where a row starts in x and in y is `row`. Pairs from pair_count on are copied. */
KD_INLINE void kd_rope_pair(const kd_rope_work *work, const kd_offsets *row, int64_t pair, kd_rotation by) {
    kd_view x = work->space.operand[KD_LAYER_X], y = work->space.operand[KD_LAYER_Y];
    const int64_t *stride = work->space.dim[KD_COL].stride;
    bool turns = pair < work->pair_count;
    int64_t first = pair * (turns ? work->step : 2);
    int64_t second = first + (turns ? work->partner : first + 1 < work->length);
    float a = kd_load(x, row->of[KD_LAYER_X] + first * stride[KD_LAYER_X]);
    float b = kd_load(x, row->of[KD_LAYER_X] + second * stride[KD_LAYER_X]);
    kd_store(y, row->of[KD_LAYER_Y] + first * stride[KD_LAYER_Y], turns ? a * by.cos - b * by.sin : a);
    kd_store(y, row->of[KD_LAYER_Y] + second * stride[KD_LAYER_Y], turns ? a * by.sin + b * by.cos : b);
}

KD_INLINE double kd_rope_position(const kd_rope_work *work, const kd_offsets *row) {
    return (double)kd_load_index(work->space.operand[KD_LAYER_OTHER], row->of[KD_LAYER_OTHER]);
}

#endif
