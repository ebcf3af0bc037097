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

/* Each instruction's header defines these, and KD_MMA_UNIT for kd_tile.unit. */

/* Where the thread's fragment lies in the tile. */
KD_INLINE uint32_t kd_acc_row(kd_tile tile, uint32_t row);
KD_INLINE uint32_t kd_acc_column(kd_tile tile, uint32_t vec);

/* Accumulates `count` blocks of a stage, from block `first` on. */
KD_INLINE void kd_mma(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, int first, int count,
                      kd_accumulator acc);

/* Accumulates the first or the second 16 bytes of one block. */
KD_INLINE void kd_mma_half(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, int block, int half,
                           kd_accumulator acc);

/* Where a loader puts a row of b. It stays within its 16. */
KD_INLINE uint32_t kd_lds_row_of_b(uint32_t row);

KD_INLINE void kd_clear_accumulator(kd_tile tile, kd_accumulator acc) {
    KD_EACH_ACC (i, j, tile)
        acc[i][j] = 0;
}

/* Accumulates a whole stage with its block scales, onto the bits of floats. */
KD_INLINE void kd_mma_scaled(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, kd_accumulator acc) {
    KD_EACH (block, tile.k / KD_MMA_K) {
        kd_accumulator products;
        kd_clear_accumulator(tile, products);
        kd_mma(tile, lds, stage, block, 1, products);
        KD_LOCAL const char *scales = lds + kd_lds_scale_offset(tile, stage, 0, block);
        KD_EACH (j, tile.vecs) {
            kd_f32x4 b_scale = *(KD_LOCAL const kd_f32x4 *)(scales + 4 * (tile.m + kd_acc_column(tile, j)));
            KD_EACH (i, tile.rows) {
                float a_scale = *(KD_LOCAL const float *)(scales + 4 * kd_acc_row(tile, i));
                acc[i][j] = (kd_i32x4)kd_dequantize_vec4(kd_to_floats(products[i][j]), a_scale, b_scale,
                                                         (kd_f32x4)acc[i][j]);
            }
        }
        kd_sched_barrier();
    }
}

#endif
