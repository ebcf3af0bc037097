/* A reduction under way. The ten ops fall into five families, and each family has four steps: add values,
 * merge what another part found, combine across a team, and give the result. */
#ifndef KD_REDUCE_GPU_REDUCTION_H
#define KD_REDUCE_GPU_REDUCTION_H

#include "reduce/args.h"
#include "rows/gpu/exp_sum.h"

/*            level                        sum                          tally
 * sums       a power of two, the unit     of the terms, in that unit   the NaNs skipped
 * squares    likewise                     of the squares, in its square
 * logsumexp  the base                     of exp(x - base), less 1
 * prod                                    the fraction                 the exponent
 * extremes   the best key                                              its index, or KD_NOWHERE */
typedef struct kd_reduction {
    float level;
    kd_sum sum;
    int64_t tally;
} kd_reduction;

enum kd_family { KD_SUMS, KD_SQUARES, KD_LOGSUMEXP, KD_PRODUCT, KD_EXTREMES };

#define KD_NOWHERE INT64_MAX

KD_INLINE enum kd_family kd_family_of(int32_t op) {
    if (op == KD_REDUCE_MIN || op == KD_REDUCE_MAX || op == KD_REDUCE_AMAX)
        return KD_EXTREMES;
    if (op == KD_REDUCE_NORM2 || op == KD_REDUCE_SUMSQ)
        return KD_SQUARES;
    return op == KD_REDUCE_PROD ? KD_PRODUCT : op == KD_REDUCE_LOGSUMEXP ? KD_LOGSUMEXP : KD_SUMS;
}

/* The element that changes nothing. */
KD_INLINE float kd_neutral(int32_t op) {
    if (op == KD_REDUCE_MAX || op == KD_REDUCE_LOGSUMEXP)
        return -__builtin_inff();
    return op == KD_REDUCE_MIN ? __builtin_inff() : op == KD_REDUCE_PROD ? 1 : 0;
}

KD_INLINE kd_reduction kd_reduction_empty(enum kd_family family) {
    float lowest = family == KD_LOGSUMEXP ? -KD_LARGEST : -__builtin_inff();
    float level = family == KD_SUMS ? 1 : family == KD_SQUARES ? KD_SMALLEST_UNIT : lowest;
    return (kd_reduction){level,
                          {family == KD_LOGSUMEXP ? -1.0f : family == KD_PRODUCT},
                          family == KD_EXTREMES ? KD_NOWHERE : 0};
}

/* What turns a sum in unit `from` into one in unit `to`. */
KD_INLINE float kd_unit_factor(enum kd_family family, float from, float to) {
    float ratio = from * kd_unit_inverse(to);
    return family == KD_SQUARES ? ratio * ratio : ratio;
}

KD_INLINE void kd_unit_raise(enum kd_family family, kd_reduction *own, float peak) {
    if (peak > 2 * own->level) {
        float unit = kd_unit_below(peak);
        kd_sum_scale(&own->sum, kd_unit_factor(family, own->level, unit));
        own->level = unit;
    }
}

/* The unit is 1 until the sum is so large that those of other threads could make it overflow. */
KD_INLINE void kd_sums_add(int32_t op, kd_reduction *own, float *values, int count) {
    const float roomy = 0x1p96f, large_unit = 0x1p64f;
    if (op == KD_REDUCE_NORM1)
        KD_EACH (i, count)
            values[i] = __builtin_fabsf(values[i]);
    float term = kd_sum_of(values, count);
    if (__builtin_expect(!(own->level == 1 && __builtin_fabsf(own->sum.total + term) < roomy), false)) {
        kd_unit_raise(KD_SUMS, own, large_unit);
        KD_EACH (i, count)
            values[i] /= large_unit;
        term = kd_sum_of(values, count);
        kd_pin_value(term);
    }
    kd_sum_add(&own->sum, term);
}

/* The unit follows the largest magnitude. */
KD_INLINE void kd_squares_add(kd_reduction *own, float *values, int count) {
    KD_EACH (i, count)
        values[i] = __builtin_fabsf(values[i]);
    kd_unit_raise(KD_SQUARES, own, kd_max_of(values, count));
    float inverse = kd_unit_inverse(own->level);
    KD_EACH (i, count)
        values[i] = values[i] * inverse * (values[i] * inverse);
    kd_sum_add(&own->sum, kd_sum_of(values, count));
}

/* value * 2^exponent * alpha, where only alpha may bring the result into range. */
KD_INLINE float kd_scale_result(float value, int64_t exponent, float alpha) {
    enum { BEYOND_RANGE = 600 };
    int of_alpha;
    value *= 2 * __builtin_frexpf(alpha, &of_alpha);
    return __builtin_ldexpf(value,
                            (int)kd_greater(kd_lesser(exponent, BEYOND_RANGE), -BEYOND_RANGE) + of_alpha - 1);
}

KD_INLINE float kd_squares_result(int32_t op, kd_reduction all, float alpha) {
    int unit_log2 = (int)(kd_bits_of(all.level) >> 23) - 127;
    bool root = op == KD_REDUCE_NORM2;
    return kd_scale_result(root ? __builtin_sqrtf(all.sum.total) : all.sum.total,
                           root ? unit_log2 : 2 * unit_log2, alpha);
}

/* A product keeps its exponent apart, so the order of the factors cannot make it overflow. */

/* The fraction of `value`, in [0.5, 1) unless it is 0, infinite or NaN. */
KD_INLINE float kd_take_exponent(float value, int32_t *sum) {
    int exponent;
    float fraction = __builtin_frexpf(value, &exponent);
    *sum += exponent;
    return fraction;
}

KD_INLINE void kd_product_add(kd_reduction *own, const float *values, int count) {
    int32_t exponent = 0;
    float product = own->sum.total;
    KD_EACH (i, count)
        product *= kd_take_exponent(values[i], &exponent);
    own->sum.total = kd_take_exponent(product, &exponent);
    own->tally += exponent;
}

/* The fractions of a wave cannot underflow together, but those of a workgroup could. */
KD_INLINE kd_reduction kd_team_scaled_product(kd_team *team, kd_reduction own) {
    kd_team lanes = {team->mask % KD_WAVE, team->stride_log2};
    int32_t exponent = 0;
    float fraction = kd_take_exponent(kd_team_product(&lanes, own.sum.total), &exponent);
    bool speaks = kd_team_member(&lanes) == 0;
    return (kd_reduction){
        0, {kd_team_product(team, speaks ? fraction : 1)}, own.tally + (speaks ? exponent : 0)};
}

/* Every extreme is the maximum of a key: x, -x or |x|. NaN, where it takes part, is above all. */

KD_INLINE float kd_key_of(int32_t op, float value) {
    uint32_t sign = kd_bits_of(-0.0f);
    return kd_float_of((kd_bits_of(value) & (op == KD_REDUCE_AMAX ? ~sign : ~0u)) ^
                       (op == KD_REDUCE_MIN ? sign : 0));
}

KD_INLINE bool kd_keys_tie(float a, float b) {
    return a == b || (__builtin_isnan(a) && __builtin_isnan(b));
}

KD_INLINE void kd_extremes_merge(kd_reduction *own, float key, int64_t index) {
    if (kd_keys_tie(key, own->level) ? index < own->tally : key > own->level || __builtin_isnan(key)) {
        own->level = key;
        own->tally = index;
    }
}

/* Value i has the index first + (i / width << step_log2) + i % width. */
KD_INLINE void kd_extremes_add(const kd_reduce_work *work, kd_reduction *own, const float *values, int count,
                               int64_t first, int width, uint32_t step_log2) {
    float keys[KD_MAX_VALUES];
    bool any_nan = false;
    KD_EACH (i, count) {
        keys[i] = kd_key_of(work->op, values[i]);
        any_nan |= __builtin_isnan(values[i]);
    }
    float best = kd_max_of(keys, count);
    int place = 0;
    if (__builtin_expect(any_nan && work->nan == KD_NAN_PROPAGATE, false)) {
        best = __builtin_nanf("");
        KD_EACH (i, count)
            place = __builtin_isnan(keys[count - 1 - i]) ? count - 1 - i : place;
    } else if (best >= own->level) {
        KD_EACH (i, count)
            place = keys[count - 1 - i] == best ? count - 1 - i : place;
    } else {
        return;
    }
    kd_extremes_merge(own, best, first + ((uint32_t)place / width << step_log2) + (uint32_t)place % width);
}

/* Orders keys as unsigned integers. */
KD_INLINE uint32_t kd_rank_of(float key) {
    uint32_t bits = kd_bits_of(key);
    return __builtin_isnan(key) ? ~0u : bits >> 31 ? ~bits : bits | 1u << 31;
}

KD_INLINE kd_reduction kd_team_extreme(kd_team *team, kd_reduction own, int64_t length) {
    uint32_t rank = kd_team_max_bits(team, kd_rank_of(own.level));
    float key = kd_float_of(rank >> 31 ? rank ^ 1u << 31 : ~rank);
    /* The first index is the largest of the complements. Only a long row needs their upper halves. */
    uint64_t claim = kd_keys_tie(own.level, key) && own.tally != KD_NOWHERE ? ~(uint64_t)own.tally : 0;
    uint32_t high = length >> 32 ? kd_team_max_bits(team, claim >> 32) : ~0u;
    uint32_t low = kd_team_max_bits(team, claim >> 32 == high ? (uint32_t)claim : 0);
    uint64_t winner = (uint64_t)high << 32 | low;
    bool found = length >> 32 ? high : low;
    return (kd_reduction){key, {0}, found ? (int64_t)~winner : KD_NOWHERE};
}

#endif
