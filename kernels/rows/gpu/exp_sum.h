/* Online softmax: sums of exponentials that cannot overflow. */
#ifndef KD_ROWS_GPU_EXP_SUM_H
#define KD_ROWS_GPU_EXP_SUM_H

#include "rows/gpu/sum.h"

#define KD_LARGEST 0x1.fffffep127f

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

/* Where the logarithm is wanted, the same struct holds the sum less 1. The maximum's own term is left out
 * from the start, so the others are not lost beside it, and log1p gives the result. */

KD_INLINE kd_exp_sum kd_log_sum_empty(void) {
    return (kd_exp_sum){-KD_LARGEST, {-1}};
}

/* Of exp(shifted), for the values other than 0. Those are counted in *maxima. */
KD_INLINE float kd_sum_below_max(const float *shifted, int count, float *maxima) {
    float terms[KD_MAX_VALUES];
    KD_EACH (i, count) {
        float is_max = shifted[i] == 0 ? 1.0f : 0.0f;
        terms[i] = kd_exp(shifted[i]) - is_max;
        *maxima += is_max;
    }
    return kd_sum_of(terms, count);
}

/* While the sum is small its base must be the very maximum. That cannot drift, as each rise adds 1 to it. */
KD_INLINE void kd_log_sum_merge(kd_exp_sum *sum, float base, float less_one) {
    if (base - sum->base > (sum->sum.total < 4 ? 0 : 2)) {
        kd_sum_add(&sum->sum, 1);
        kd_sum_scale(&sum->sum, kd_exp(sum->base - base));
        sum->base = base;
    } else {
        less_one = (less_one + 1) * kd_exp(base - sum->base);
    }
    kd_sum_add(&sum->sum, less_one);
}

KD_INLINE void kd_log_sum_add(kd_exp_sum *sum, const float *z, int count) {
    float base = kd_finite_base(kd_max_of(z, count)), shifted[KD_MAX_VALUES], maxima = -1;
    KD_EACH (i, count)
        shifted[i] = z[i] - base;
    float rest = kd_sum_below_max(shifted, count, &maxima);
    kd_log_sum_merge(sum, base, maxima + rest);
}

KD_INLINE kd_exp_sum kd_team_log_sum(kd_team *team, kd_exp_sum own) {
    float base = kd_team_max(team, own.base);
    bool leads = own.base == base;
    float rest = kd_team_sum(team, leads ? own.sum.total : (own.sum.total + 1) * kd_exp(own.base - base));
    return (kd_exp_sum){base, {kd_team_sum(team, leads ? 1 : 0) - 1 + rest}};
}

/* offset + log1p(x). They may cancel, so the logarithm's whole part is added first, and exactly. */
KD_INLINE float kd_add_log1p(float offset, float x) {
    if (__builtin_fabsf(x) < 0.25f) { /* 2 atanh(s), since the hardware's logarithm has an absolute error */
        float s = x * kd_rcp(2 + x), ss = s * s;
        return offset + s * (2 + ss * (2.0f / 3 + ss * (2.0f / 5 + ss * (2.0f / 7))));
    }
    const float ln2_high = (float)KD_LN_2, ln2_low = (float)(KD_LN_2 - ln2_high);
    int exponent;
    (void)__builtin_frexpf((1 + x) * 0.75f, &exponent);
    float fraction = __builtin_ldexpf(1 + x, -exponent); /* in [2/3, 4/3) */
    float rest = __builtin_fmaf((float)exponent, ln2_low, kd_log2(fraction) * ln2_high);
    return __builtin_fmaf((float)exponent, ln2_high, offset) + rest;
}

#endif
