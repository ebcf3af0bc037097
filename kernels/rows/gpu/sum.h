/* Sums whose error does not grow with their length. */
#ifndef KD_ROWS_GPU_SUM_H
#define KD_ROWS_GPU_SUM_H

#include "arch/real.h"
#include "rows/gpu/chunk.h"

/* Kahan's compensated sum. */
typedef struct kd_sum {
    float total, excess;
} kd_sum;

KD_INLINE void kd_sum_add(kd_sum *sum, float term) {
    float corrected = term - sum->excess, total = sum->total + corrected;
    float excess = total - sum->total - corrected;
    *sum = (kd_sum){total, __builtin_isfinite(excess) ? excess : 0};
}

KD_INLINE void kd_sum_scale(kd_sum *sum, float factor) {
    *sum = (kd_sum){sum->total * factor, sum->excess * factor};
}

/* Four chains keep both the latency and the rounding error of a chunk's sum low. */
KD_INLINE float kd_sum_of(const float *values, int count) {
    float chain[4] = {-0.0f, -0.0f, -0.0f, -0.0f};
    KD_EACH (i, count)
        chain[i % 4] += values[i];
    return (chain[0] + chain[1]) + (chain[2] + chain[3]);
}

/* Passes over NaN, unless there is nothing else. */
KD_INLINE float kd_max_of(const float *values, int count) {
    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign,*.ArrayBound): no chunk has a count of 0 */
    float even = values[0], odd = values[count - 1];
    KD_EACH (i, count / 2) {
        even = __builtin_fmaxf(even, values[2 * i]);
        odd = __builtin_fmaxf(odd, values[2 * i + 1]);
    }
    return __builtin_fmaxf(even, odd);
}

/* Sums and squares may count in a unit that keeps them within fp32's range. It is a power of two, so it costs
 * no accuracy. */
#define KD_SMALLEST_UNIT 0x1p-126f

KD_INLINE float kd_unit_below(float peak) {
    return __builtin_fminf(kd_float_of(kd_bits_of(peak) & 0x7f800000), 1 / KD_SMALLEST_UNIT);
}

KD_INLINE float kd_unit_inverse(float unit) {
    return kd_float_of(2 * kd_bits_of(1) - kd_bits_of(unit));
}

#endif
