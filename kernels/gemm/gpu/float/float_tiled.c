/* gemm_float in tiles. */
#include "gemm/gpu/float/tiled.h"

KD_INLINE void tiled(const kd_float_grid_args *args, enum mode mode, multiplier *multiply) {
    kd_float_tile tile = kd_float_tile_of(args, KD_FLOAT_TILE_M, KD_FLOAT_TILE_N, 1, 0);
    kd_pdl_sync();
    if (tile.rows <= 0)
        return;

    float totals[ROWS][COLS] = {0};
    mainloop(mode, multiply, &tile, totals);
    kd_matrix c = tile.at.c;
    KD_EACH (i, ROWS * COLS) {
        int row = row_of(i / COLS), col = column_of(i % COLS);
        if (row < tile.rows && col < tile.cols)
            kd_store(c.view, row * c.row + col * c.col, totals[i / COLS][i % COLS]);
    }
}

KD_KERNEL(tiled_elements, KD_FLOAT_TILE_THREADS, 1, kd_float_grid_args) {
    tiled(args, ELEMENTS, multiply_by_lanes);
}

KD_KERNEL(tiled_vectors, KD_FLOAT_TILE_THREADS, KD_FLOAT_GROUPS, kd_float_grid_args) {
    tiled(args, VECTORS, multiply_by_lanes);
}

KD_KERNEL(tiled_f16_f16, KD_FLOAT_TILE_THREADS, KD_FLOAT_GROUPS, kd_float_grid_args) {
    tiled(args, KD_WIDENS_DOT2 ? VECTORS : BOTH_F16, multiply_by_lanes);
}

#if KD_HAS_MFMA
KD_KERNEL(mfma_vectors, KD_FLOAT_TILE_THREADS, KD_FLOAT_GROUPS, kd_float_grid_args) {
    tiled(args, VECTORS, multiply_by_mfma);
}

KD_KERNEL(mfma_f16_f16, KD_FLOAT_TILE_THREADS, KD_FLOAT_GROUPS, kd_float_grid_args) {
    tiled(args, KD_FLUSHES_PACKED_F16 ? VECTORS : BOTH_F16, multiply_by_mfma);
}

KD_KERNEL(mfma_bf16_bf16, KD_FLOAT_TILE_THREADS, KD_FLOAT_GROUPS, kd_float_grid_args) {
    tiled(args, KD_FLUSHES_PACKED_F16 ? VECTORS : BOTH_BF16, multiply_by_mfma);
}
#endif
