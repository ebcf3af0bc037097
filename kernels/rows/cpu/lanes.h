/* A tile's running state: one value per lane of a step. Lane i belongs to output i % outputs. */
#ifndef KD_ROWS_CPU_LANES_H
#define KD_ROWS_CPU_LANES_H

#include "rows/cpu/tile.h"

#include <float.h>

typedef float kd_lane_floats[KD_TILE_MAX_WIDTH];
typedef double kd_lane_sums[KD_TILE_MAX_WIDTH];

KD_INLINE bool kd_is_one_row(const kd_tile *tile) {
    return tile->outputs == 1 && tile->fold_bits;
}

KD_INLINE void kd_get_lanes(kd_floats group[KD_GROUP], const float *lanes) {
    kd_load_vectors(group, KD_GROUP, (const char *)lanes, KD_F32);
}

KD_INLINE void kd_put_lanes(const kd_floats group[KD_GROUP], float *lanes) {
    kd_store_vectors(group, KD_GROUP, (char *)lanes, KD_F32, false);
}

KD_INLINE void kd_fill_group(float *lanes, float value) {
    KD_EACH_VECTOR (i)
        kd_store_floats(lanes + i * KD_LANES, kd_floats_of(value));
}

KD_INLINE void kd_fill_lanes(const kd_tile *tile, float *lanes, float value) {
    for (int lane = 0; lane < tile->width; lane += KD_GROUP_FLOATS)
        kd_fill_group(lanes + lane, value);
}

/* Sets to 1 the lanes whose test holds. */
KD_INLINE void kd_raise_flags(const kd_ints tests[KD_GROUP], float *lanes) {
    KD_EACH_VECTOR (i) {
        float *at = lanes + i * KD_LANES;
        kd_store_floats(at, kd_select(tests[i], kd_floats_of(1), kd_load_floats(at)));
    }
}

/* Gives every lane its output's value, from the first `outputs`. */
KD_INLINE void kd_spread_lanes(const kd_tile *tile, float *lanes) {
    if (kd_is_one_row(tile))
        kd_fill_group(lanes, lanes[0]);
    else
        for (int lane = 0; lane + tile->outputs < tile->width; lane++)
            lanes[lane + (unsigned)tile->outputs] = lanes[lane];
}

/* The greatest of an output's lanes, which hold no NaN. */
KD_INLINE float kd_output_max(const kd_tile *tile, const float *lanes, int output) {
    if (kd_is_one_row(tile)) {
        kd_floats group[KD_GROUP];
        kd_get_lanes(group, lanes);
        return kd_greatest(kd_greater(kd_greater(group[0], group[1]), kd_greater(group[2], group[3])));
    }
    float most = lanes[output];
    for (int lane = output; lane < tile->outputs << tile->fold_bits; lane += tile->outputs)
        most = lanes[lane] > most ? lanes[lane] : most;
    return most;
}

/* What to subtract before exp, given the greatest value. Being finite, it turns no infinity into a NaN: a
 * row with +inf sums to +inf, and one of only -inf to 0. */
KD_INLINE float kd_exp_shift(float most) {
    return most > FLT_MAX ? FLT_MAX : most < -FLT_MAX ? -FLT_MAX : most;
}

/* exp(shifted), but 0 for a maximum, which is counted in the lanes at `maxima`. So the other terms are not
 * lost beside its 1. */
KD_INLINE kd_floats kd_exp_below_max(kd_floats shifted, float *maxima) {
    const kd_floats zero = {0};
    kd_store_floats(maxima, kd_load_floats(maxima) + kd_select(shifted == 0, kd_floats_of(1), zero));
    return kd_select(shifted == 0, zero, kd_exp(shifted));
}

/* The sum of an output's lanes, which hold counts. */
KD_INLINE float kd_output_count(const kd_tile *tile, const float *lanes, int output) {
    float count = 0;
    for (int lane = output; lane < tile->outputs << tile->fold_bits; lane += tile->outputs)
        count += lanes[lane];
    return count;
}

/* Merges partials whose `value` is the sum of exp(x - other), less 1. */
KD_INLINE void kd_merge_exp_sums(kd_partial *earlier, kd_partial later) {
    const kd_partial high = later.other > earlier->other ? later : *earlier;
    const kd_partial low = later.other > earlier->other ? *earlier : later;
    *earlier = (kd_partial){high.value + (low.value + 1) * exp(low.other - high.other), {high.other}};
}

/* Sums are doubles, which no length of row can make lose a float's accuracy or overflow. */
typedef struct kd_group_sums {
    kd_doubles half[KD_GROUP][2];
} kd_group_sums;

KD_INLINE kd_group_sums kd_get_sums(const double *lanes) {
    kd_group_sums sums;
    KD_UNROLL
    for (int i = 0; i < 2 * KD_GROUP; i++)
        sums.half[i / 2][i % 2] = kd_load_doubles(lanes + i * KD_LANES / 2);
    return sums;
}

KD_INLINE void kd_put_sums(const kd_group_sums *sums, double *lanes) {
    KD_UNROLL
    for (int i = 0; i < 2 * KD_GROUP; i++)
        kd_store_doubles(lanes + i * KD_LANES / 2, sums->half[i / 2][i % 2]);
}

KD_INLINE void kd_add_group(kd_group_sums *sums, const kd_floats group[KD_GROUP]) {
    KD_UNROLL
    for (int i = 0; i < 2 * KD_GROUP; i++)
        sums->half[i / 2][i % 2] += kd_half_as_doubles(group[i / 2], i % 2);
}

KD_INLINE void kd_add_products(kd_group_sums *sums, const kd_floats a[KD_GROUP],
                               const kd_floats b[KD_GROUP]) {
    KD_UNROLL
    for (int i = 0; i < 2 * KD_GROUP; i++)
        sums->half[i / 2][i % 2] += kd_half_as_doubles(a[i / 2], i % 2) * kd_half_as_doubles(b[i / 2], i % 2);
}

KD_INLINE void kd_clear_sums(const kd_tile *tile, double *lanes) {
    for (int lane = 0; lane < tile->width; lane += KD_GROUP_FLOATS)
        kd_put_sums(&(kd_group_sums){0}, lanes + lane);
}

KD_INLINE double kd_output_sum(const kd_tile *tile, const double *lanes, int output) {
    if (kd_is_one_row(tile)) {
        kd_group_sums sums = kd_get_sums(lanes);
        kd_doubles pairs[KD_GROUP];
        KD_EACH_VECTOR (i)
            pairs[i] = sums.half[i][0] + sums.half[i][1];
        return kd_total_of_doubles((pairs[0] + pairs[1]) + (pairs[2] + pairs[3]));
    }
    double sum = 0;
    for (int lane = output; lane < tile->outputs << tile->fold_bits; lane += tile->outputs)
        sum += lanes[lane];
    return sum;
}

#endif
