/* Takes the accumulator of tile/mma.h through LDS to the experts' epilogue. */
#ifndef KD_GEMM_GPU_EXPERTS_ACCUMULATOR_H
#define KD_GEMM_GPU_EXPERTS_ACCUMULATOR_H

#include "gemm/gpu/experts/epilogue.h"
#include "tile/mma.h"

/* The accumulator holds floats, and nothing reads `lds` any more. */
KD_INLINE void kd_store_expert_accumulator(kd_tile tile, const kd_expert_tile_args *args, kd_grouped_tile at,
                                           kd_accumulator acc, KD_LOCAL char *lds) {
    KD_LOCAL kd_f32x4 *sums = (KD_LOCAL kd_f32x4 *)lds;
    KD_EACH_ACC (i, j, tile)
        sums[(kd_acc_row(tile, i) * tile.n + kd_acc_column(tile, j)) / 4] = (kd_f32x4)acc[i][j];
    kd_barrier();
    kd_store_expert_tile(tile, args, at, sums, tile.n / 4);
}

#endif
