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
    float chain[4];
    KD_EACH (i, count) {
        float scaled = values[i] * inverse;
        chain[i % 4] = i < 4 ? scaled * scaled : __builtin_fmaf(scaled, scaled, chain[i % 4]);
    }
    kd_sum_add(&own->sum, kd_sum_of(chain, count < 4 ? count : 4));
}

/* value * 2^exponent * alpha, where only alpha may bring the result into range. */
KD_INLINE float kd_scale_result(float value, int64_t exponent, float alpha) {
    enum { BEYOND_RANGE = 600 };
    if (__builtin_expect(alpha == 1 && exponent >= -126 && exponent <= 127, true))
        return value * kd_float_of((uint32_t)(exponent + 127) << 23);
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

/* kd_log_sum_add, without its care for the largest term where that cannot show: adding 1 costs the sum an
 * ulp of 1, which matters only to a result near 0. */
KD_INLINE void kd_logsumexp_add(kd_reduction *own, const float *values, int count) {
    kd_exp_sum sum = {own->level, own->sum};
    float base = kd_finite_base(kd_max_of(values, count)), terms[KD_MAX_VALUES];
    if (count >= KD_SLICE && __builtin_expect(__builtin_fabsf(base) >= 1, true)) {
        KD_EACH (i, count)
            terms[i] = kd_exp(values[i] - base);
        kd_log_sum_merge(&sum, base, kd_sum_of(terms, count) - 1);
    } else {
        kd_log_sum_add(&sum, values, count);
    }
    *own = (kd_reduction){sum.base, sum.sum};
}

/* A product keeps its exponent apart, so the order of the factors cannot make it overflow. */

/* The fraction of `value`, in [0.5, 1) unless it is 0, infinite or NaN. */
KD_INLINE float kd_take_exponent(float value, int32_t *sum) {
    int exponent;
    float fraction = __builtin_frexpf(value, &exponent);
    *sum += exponent;
    return fraction;
}

/* Likewise for a normal value, in three instructions on any GPU. */
KD_INLINE float kd_take_normal_exponent(float value, int32_t *sum) {
    const uint32_t field = 0x7f800000, half = kd_bits_of(0.5f);
    *sum += (int32_t)((kd_bits_of(value) & field) - half) >> 23;
    return kd_float_of((kd_bits_of(value) & ~field) | half);
}

/* Whether any two products of neighbours can be multiplied within f32's normal range. A NaN cannot. */
KD_INLINE bool kd_pairs_are_moderate(const float *values, int count) {
    float least = 1, total = 0;
    KD_EACH (i, count / 2) {
        /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the caller filled all `count` */
        float magnitude = __builtin_fabsf(values[2 * i] * values[2 * i + 1]);
        least = __builtin_fminf(least, magnitude);
        total += magnitude;
    }
    return least > 0x1p-60f && total < 0x1p60f;
}

KD_INLINE float kd_fraction_of_product(const float *values, int count, int32_t *exponent) {
    float fraction = 1;
    if (count % 4 == 0 && __builtin_expect(kd_pairs_are_moderate(values, count), true))
        KD_EACH (i, count / 4) {
            const float *four = values + 4 * i;
            fraction *= kd_take_normal_exponent(four[0] * four[1] * (four[2] * four[3]), exponent);
        }
    else
        KD_EACH (i, count)
            fraction *= kd_take_exponent(values[i], exponent);
    return fraction;
}

KD_INLINE void kd_product_add(kd_reduction *own, const float *values, int count) {
    int32_t exponent = 0, per_slice = count < KD_SLICE ? count : KD_SLICE;
    float product = own->sum.total;
    KD_EACH (slice, count / per_slice) {
        product *= kd_fraction_of_product(values + slice * per_slice, per_slice, &exponent);
        kd_pin_value(product);
    }
    if (__builtin_expect(__builtin_isnormal(product), true))
        own->sum.total = kd_take_normal_exponent(product, &exponent);
    else /* 0, infinite or NaN, since fractions this few cannot underflow */
        own->sum.total = product;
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

/* Where a chunk's values lie in their row: in vectors of neighbours, whose starts are `step` apart. */
typedef struct kd_indices {
    int64_t first;
    uint32_t width_log2, step;
} kd_indices;

KD_INLINE int64_t kd_index_of(kd_indices indices, uint32_t value) {
    uint32_t vec = value >> indices.width_log2;
    return indices.first + (vec * indices.step + value - (vec << indices.width_log2));
}

/* With a branch for each op, clang 22 drops the magnitude from AMD code. */
KD_INLINE void kd_make_keys(int32_t op, float *values, int count) {
    if (op != KD_REDUCE_MAX)
        KD_EACH (i, count) {
            values[i] = kd_key_of(op, values[i]);
            kd_pin_value(values[i]);
        }
}

/* The largest key, or NaN if there is one among them. */
KD_INLINE float kd_peak_or_nan(const float *keys, int count) {
#ifdef __NVPTX__
    float even = keys[0], odd = keys[count - 1];
    KD_EACH (i, count / 2) {
        even = kd_at_least(even, keys[2 * i]);
        odd = kd_at_least(odd, keys[2 * i + 1]);
    }
    return kd_at_least(even, odd);
#else
    bool any_nan = false;
    KD_EACH (i, count)
        any_nan |= __builtin_isnan(keys[i]);
    return any_nan ? __builtin_nanf("") : kd_max_of(keys, count);
#endif
}

/* Unless the call wants indices, any will do. */
KD_INLINE void kd_extremes_add(const kd_reduce_work *work, kd_reduction *own, float *keys, int count,
                               kd_indices indices) {
    kd_make_keys(work->op, keys, count);
    float best = kd_peak_or_nan(keys, count);
    int place = 0;
    if (__builtin_expect(__builtin_isnan(best), false)) {
        if (work->nan == KD_NAN_PROPAGATE) {
            KD_EACH (i, count)
                place = __builtin_isnan(keys[count - 1 - i]) ? count - 1 - i : place;
            kd_extremes_merge(own, best, kd_index_of(indices, place));
            return;
        }
        best = kd_max_of(keys, count);
    }
    if (!(best >= own->level))
        return;
    if (work->space.operand[KD_REDUCE_INDICES].data)
        KD_EACH (i, count)
            place = keys[count - 1 - i] == best ? count - 1 - i : place;
    int64_t index = kd_index_of(indices, place);
    if (best > own->level || index < own->tally)
        *own = (kd_reduction){best, .tally = index};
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
