/* mma.h's scaled blocks for an instruction that needs no schedule of its own: first all of a thread's
 * products, and then their scaling. */
#ifndef KD_TILE_SCALING_H
#define KD_TILE_SCALING_H

#include "tile/minimums.h"

/* Accumulates the first or the second 16 bytes of one block. The instruction's header defines it. */
KD_INLINE void kd_mma_half(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, int block, int half,
                           kd_accumulator acc);

KD_INLINE void kd_mma_block(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, kd_scaled_block block,
                            kd_accumulator acc) {
    kd_accumulator products;
    KD_EACH_ACC (i, j, tile)
        products[i][j] = block.fused ? (int32_t)kd_bits_of(KD_MAGIC) : 0;
    if (block.halved)
        kd_mma_half(tile, lds, stage, block.index, block.half, products);
    else
        kd_mma(tile, lds, stage, block.index, 1, products);
    KD_EACH (j, tile.vecs) {
        const uint32_t column = kd_acc_column(tile, j);
        const kd_f32x4 b_scales = kd_lds_vec4(&block.b_scales[column]);
        KD_EACH (i, tile.rows) {
            const float a_scale = block.a_scales[kd_acc_row(tile, i)];
            kd_f32x4 sum = (kd_f32x4)acc[i][j];
            if (block.fused)
                sum = kd_fma_vec4(kd_scale_from_magic(products[i][j], a_scale), b_scales, sum);
            else
                sum = kd_dequantize_vec4(kd_to_floats(products[i][j]), a_scale, b_scales, sum);
            if (block.has_minimums)
                sum = kd_fma_vec4(kd_lds_vec4(&block.b_minimums[column]), block.a_sums[kd_acc_row(tile, i)],
                                  sum);
            acc[i][j] = (kd_i32x4)sum;
        }
    }
    kd_sched_barrier();
}

#endif
