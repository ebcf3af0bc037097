/* Sums whose error does not grow with their length, and sums of exponentials that cannot overflow. */
#ifndef KD_ROWS_GPU_SUM_H
#define KD_ROWS_GPU_SUM_H

#include "rows/gpu/chunk.h"

#define KD_LARGEST 0x1.fffffep127f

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
    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): no chunk has a count of 0 */
    float even = values[0], odd = values[count - 1];
    KD_EACH (i, count / 2) {
        even = __builtin_fmaxf(even, values[2 * i]);
        odd = __builtin_fmaxf(odd, values[2 * i + 1]);
    }
    return __builtin_fmaxf(even, odd);
}

KD_INLINE float kd_exp(float x) {
    return kd_exp2(x * (float)KD_LOG2_E);
}

/* The sum of exp(z - base) over some z. The base is finite, so that -inf adds 0 and +inf makes the sum
 * infinite: only a NaN among the z makes it NaN. */
typedef struct kd_exp_sum {
    float base;
    kd_sum sum;
} kd_exp_sum;

KD_INLINE kd_exp_sum kd_exp_sum_empty(void) {
    return (kd_exp_sum){-KD_LARGEST};
}

KD_INLINE float kd_finite_base(float peak) {
    return __builtin_fminf(__builtin_fmaxf(peak, -KD_LARGEST), KD_LARGEST);
}

/* The base follows the peak only in steps that shrink the old terms, and their errors with them. Following
 * every rise would round the sum again each time, and a slowly rising row would drift. */
KD_INLINE void kd_exp_sum_raise(kd_exp_sum *sum, float peak) {
    if (peak - sum->base > 2) {
        float base = __builtin_fminf(peak, KD_LARGEST);
        kd_sum_scale(&sum->sum, kd_exp(sum->base - base));
        sum->base = base;
    }
}

KD_INLINE void kd_exp_sum_add(kd_exp_sum *sum, const float *z, int count) {
    float terms[KD_MAX_VALUES];
    kd_exp_sum_raise(sum, kd_max_of(z, count));
    KD_EACH (i, count)
        terms[i] = kd_exp(z[i] - sum->base);
    kd_sum_add(&sum->sum, kd_sum_of(terms, count));
}

KD_INLINE void kd_exp_sum_merge(kd_exp_sum *sum, float base, float total) {
    kd_exp_sum_raise(sum, base);
    kd_sum_add(&sum->sum, total * kd_exp(base - sum->base));
}

KD_INLINE kd_exp_sum kd_team_exp_sum(kd_team *team, kd_exp_sum own) {
    float base = kd_team_max(team, own.base);
    return (kd_exp_sum){base, {kd_team_sum(team, own.sum.total * kd_exp(own.base - base))}};
}

#endif
