/* How the GEMV on dot4 gets its rows of a.
 *
 * GCN's L1 takes as long over lanes that read the same bytes as over any others, and would bound a GEMV. So
 * there the lanes that share a group each load it from other rows, or for one row load a quarter of it, and
 * exchange those through LDS. */
#ifndef KD_GEMM_GPU_QUANT_ACTIVATIONS_H
#define KD_GEMM_GPU_QUANT_ACTIVATIONS_H

#include "arch/wave.h"
#include "gemm/gpu/quant/gemv.h"

/* A group of one row of a. */
typedef struct activations {
    uint32_t codes[KD_GROUP_WORDS];
    float scale;
    float sums[2]; /* of the codes of each part, for formats with minimums */
} activations;

/* One row of a, for one step of one wave. */
typedef struct staged_row {
    kd_i32x4 codes[2][KD_DL_GEMV_LANES];
    float scale[KD_DL_GEMV_LANES], sums[2][KD_DL_GEMV_LANES];
} staged_row;

KD_INLINE bool stages_activations(gemv_variant v) {
    return KD_WAVE == 64 && v.m > 1;
}

KD_INLINE bool shares_quarters(gemv_variant v, bool strided) {
    return KD_WAVE == 64 && v.m == 1 && v.rows == 1 && !strided;
}

/* Of the codes of one part: the whole group, or a half. Without `b`, their sum. */
KD_INLINE float dot_part(int parts, int part, const uint32_t *a, const uint32_t *b) {
    int32_t sum = 0;
    KD_EACH (i, KD_GROUP_WORDS / parts) {
        const int word = part * KD_GROUP_WORDS / parts + i;
        sum = kd_dot4((int32_t)a[word], b ? (int32_t)b[word] : KD_BYTE_ONES, sum);
    }
    return (float)sum;
}

/* Without the sums, which would wait for the load. */
KD_INLINE activations load_activations(const kd_quant_inputs *in, bool strided, uint32_t m, uint32_t group) {
    activations loaded = {0};
    load_codes(in, strided, m, group, loaded.codes);
    loaded.scale = load_scale(in, strided, m, group);
    return loaded;
}

KD_INLINE activations with_sums(int traits, activations a) {
    KD_EACH (part, sums_of(traits))
        a.sums[part] = dot_part(KD_QUANT_PARTS(traits), part, a.codes, NULL);
    return a;
}

/* Fills the lane's column of the wave's `v.m` rows. Lanes past the end of K may be gone, since on AMD
 * kd_wave_sync only binds the compiler. */
KD_INLINE void stage_activations(gemv_variant v, const kd_quant_inputs *in, uint32_t first_m, uint32_t group,
                                 KD_LOCAL staged_row *stage) {
    const int traits = kd_traits_of(v.decoder), passes = (v.m * v.lanes + KD_WAVE - 1) / KD_WAVE;
    const uint32_t column = kd_lane() % v.lanes;
    activations loaded[MOST_M];
    KD_EACH (pass, passes)
        loaded[pass] = load_activations(in, false, first_m + row_in_wave(v, pass) % v.m, group);
    kd_wave_sync();
    KD_EACH (pass, passes) {
        const activations a = with_sums(traits, loaded[pass]);
        KD_LOCAL staged_row *row = &stage[row_in_wave(v, pass) % v.m];
        KD_EACH (half, 2)
            row->codes[half][column] = kd_half_of_group(a.codes, half);
        row->scale[column] = a.scale;
        KD_EACH (part, sums_of(traits))
            row->sums[part][column] = a.sums[part];
    }
    kd_wave_sync();
}

KD_INLINE void read_staged_codes(KD_LOCAL const staged_row *row, uint32_t column, uint32_t *codes) {
    KD_EACH (half, 2) {
        const kd_i32x4 words = row->codes[half][column];
        KD_EACH (i, 4)
            codes[4 * half + i] = words[i];
    }
}

KD_INLINE activations read_staged(gemv_variant v, KD_LOCAL const staged_row *row) {
    const uint32_t column = kd_lane() % v.lanes;
    activations a = {.scale = row->scale[column]};
    KD_EACH (part, sums_of(kd_traits_of(v.decoder)))
        a.sums[part] = row->sums[part][column];
    read_staged_codes(row, column, a.codes);
    return a;
}

/* load_activations, where shares_quarters(). */
KD_INLINE activations exchange_quarters(gemv_variant v, const kd_quant_inputs *in, uint32_t m, uint32_t group,
                                        KD_LOCAL staged_row *row) {
    enum { QUARTER = KD_GROUP_WEIGHTS / 4 };
    /* Eight waves leave no registers to keep these addresses in. */
    const uint32_t lane = (uint32_t)kd_not_hoisted((int32_t)kd_thread()) % KD_WAVE;
    const uint32_t column = lane % v.lanes, quarter = lane / v.lanes;
    uint32_t own[QUARTER / 4];
    kd_read_bytes(in->a.view.data + m * in->a.row + (group * KD_GROUP_WEIGHTS + quarter * QUARTER), QUARTER,
                  own);
    const float scale = load_scale(in, false, m, group);
    kd_wave_sync();
    ((KD_LOCAL kd_i32x2 *)&row->codes[quarter / 2][column])[quarter % 2] = (kd_i32x2){own[0], own[1]};
    kd_wave_sync();
    activations a = {.scale = scale};
    read_staged_codes(row, column, a.codes);
    return a;
}

#endif
