/* Matrix multiply-accumulate of int8 from a stage of lds.h. A module picks the instruction by including
 * mma_dot4.h, mma_matrix.h for MFMA and WMMA, or mma_ldmatrix.h for NVIDIA's tensor cores. */
#ifndef KD_TILE_MMA_H
#define KD_TILE_MMA_H

#include "tile/lds.h"

enum { KD_MAX_ROWS = 16, KD_MAX_VECS = 16 };

/* A thread's fragment of the accumulator. Only the part that the tile names is touched, and takes registers.
 */
typedef kd_i32x4 kd_accumulator[KD_MAX_ROWS][KD_MAX_VECS];

#define KD_EACH_ACC(i, j, tile) \
    KD_EACH (i, (tile).rows)    \
        KD_EACH (j, (tile).vecs)

/* A block of a stage, or half of one, with the floats in LDS that go with its rows of a and of b. It adds
 * product * a_scale * b_scale + a_sum * b_minimum. */
typedef struct kd_scaled_block {
    int index, half;
    bool halved, has_minimums;
    bool fused; /* KD_MAGIC times each scale of a is exact and finite, which kd_scale_from_magic needs */
    KD_LOCAL const float *a_scales, *b_scales, *a_sums, *b_minimums;
} kd_scaled_block;

/* The same sums and minimums for a whole stage, each as [terms][row]. */
typedef struct kd_stage_minimums {
    KD_LOCAL const float *a_sums, *b_minimums;
    int terms;
} kd_stage_minimums;

/* gfx908's matrix cores cannot write the registers that blocks are scaled into. There the minimums need an
 * accumulator of their own, to be added after the last step. */
#ifdef __gfx908__
#define KD_MINIMUMS_APART 1
#else
#define KD_MINIMUMS_APART 0
#endif

/* Each instruction's header defines these. */

/* kd_tile.unit, for MMAs that may take so many bytes along K at once. */
KD_INLINE int kd_mma_unit(int depth);

/* Where the thread's fragment lies in the tile. */
KD_INLINE uint32_t kd_acc_row(kd_tile tile, uint32_t row);
KD_INLINE uint32_t kd_acc_column(kd_tile tile, uint32_t vec);

/* Accumulates `count` blocks of a stage, from block `first` on. */
KD_INLINE void kd_mma(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, int first, int count,
                      kd_accumulator acc);

/* Accumulates onto the bits of floats. */
KD_INLINE void kd_mma_block(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, kd_scaled_block block,
                            kd_accumulator acc);

/* Whether a stage's minimums are quicker as a product of their own than block by block, and that product. */
KD_INLINE bool kd_mma_takes_minimums(kd_tile tile, int terms);
KD_INLINE void kd_mma_minimums(kd_tile tile, kd_stage_minimums from, kd_accumulator acc);

/* Where a loader puts a row of b. It stays within its 16. */
KD_INLINE uint32_t kd_lds_row_of_b(uint32_t row);

KD_INLINE void kd_clear_accumulator(kd_tile tile, kd_accumulator acc) {
    KD_EACH_ACC (i, j, tile)
        acc[i][j] = 0;
}

/* For a sum that started from KD_MAGIC. One instruction converts it and scales it. */
KD_INLINE kd_f32x4 kd_scale_from_magic(kd_i32x4 sum, float scale) {
    return kd_fma_vec4((kd_f32x4)sum, scale, -KD_MAGIC * scale);
}

/* Accumulates a whole stage with the block scales of lds.h. */
KD_INLINE void kd_mma_scaled(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, bool fused,
                             kd_accumulator acc) {
    KD_EACH (index, tile.k / KD_MMA_K) {
        KD_LOCAL const float *scales =
            (KD_LOCAL const float *)(lds + kd_lds_scale_offset(tile, stage, 0, index));
        const kd_scaled_block block = {index, .fused = fused, .a_scales = scales,
                                       .b_scales = scales + tile.m};
        kd_mma_block(tile, lds, stage, block, acc);
    }
}

#endif
