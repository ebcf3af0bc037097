/* mma.h on NVIDIA's mma.sync. a is the instruction's 16 rows. Two MMAs of 8 columns take 16 rows of b, which
 * lie in LDS in such an order that a lane's results are a vec4. */
#ifndef KD_TILE_MMA_LDMATRIX_H
#define KD_TILE_MMA_LDMATRIX_H

#include "arch/nvidia_matrix.h"
#include "tile/scaling.h"

enum { KD_MMA_SIDE = 16 };

KD_INLINE int kd_mma_unit(int depth) {
    (void)depth;
    return KD_CHUNK_BYTES;
}

KD_INLINE uint32_t kd_waves_across(kd_tile tile) {
    return tile.n / (tile.vecs * KD_MMA_SIDE);
}

KD_INLINE uint32_t kd_wave_row(kd_tile tile) {
    return kd_wave() / kd_waves_across(tile) * tile.rows * 8;
}

KD_INLINE uint32_t kd_wave_column(kd_tile tile) {
    return kd_wave() % kd_waves_across(tile) * tile.vecs * KD_MMA_SIDE;
}

KD_INLINE uint32_t kd_acc_row(kd_tile tile, uint32_t row) {
    return kd_wave_row(tile) + kd_lane() / 4 + 8 * row;
}

KD_INLINE uint32_t kd_acc_column(kd_tile tile, uint32_t vec) {
    return kd_wave_column(tile) + kd_lane() % 4 * 4 + KD_MMA_SIDE * vec;
}

KD_INLINE uint32_t kd_lds_row_of_b(uint32_t row) {
    return (row & ~14U) | (row & 2) << 2 | (row >> 1 & 6);
}

/* 16 rows, of a whole block if `half` is -1. Each lane names a row of one 8 x 16 matrix, in the order of the
 * MMA's registers: a's go down and then along K, and b's the other way. */
KD_INLINE kd_i32x4 kd_read_fragment(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, bool is_b,
                                    int index, int block, int half) {
    uint32_t lower = kd_lane() / 8 % 2, later = kd_lane() / 16;
    bool swaps = is_b && half < 0;
    uint32_t row =
        (is_b ? kd_wave_column(tile) : kd_wave_row(tile)) + kd_lane() % 8 + 8 * (swaps ? later : lower);
    uint32_t k = block * KD_MMA_K + (half >= 0 ? (uint32_t)half : swaps ? lower : later) * KD_CHUNK_BYTES;
    uint32_t address =
        kd_address_of(lds) + kd_lds_offset(tile, stage, row, is_b * tile.m + index * KD_MMA_SIDE, k);
    return half < 0 ? kd_ldmatrix_x4(address) : kd_ldmatrix_x2(address).xyxy;
}

KD_INLINE void kd_mma_half(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, int block, int half,
                           kd_accumulator acc) {
    kd_i32x4 a[KD_MAX_ROWS / 2];
    KD_EACH (i, tile.rows / 2)
        a[i] = kd_read_fragment(tile, lds, stage, false, i, block, half);
    KD_EACH (j, tile.vecs) {
        kd_i32x4 b = kd_read_fragment(tile, lds, stage, true, j, block, half);
        KD_EACH (i, tile.rows / 2) {
            kd_i32x4 *upper = &acc[2 * i][j], *lower = &acc[2 * i + 1][j];
            kd_i32x4 left = {upper->x, upper->y, lower->x, lower->y},
                     right = {upper->z, upper->w, lower->z, lower->w};
            left = half < 0 ? kd_mma_sync(a[i], b.lo, left) : kd_mma_sync_16(a[i].lo, b.x, left);
            right = half < 0 ? kd_mma_sync(a[i], b.hi, right) : kd_mma_sync_16(a[i].lo, b.y, right);
            *upper = (kd_i32x4){left.x, left.y, right.x, right.y};
            *lower = (kd_i32x4){left.z, left.w, right.z, right.w};
        }
    }
}

KD_INLINE void kd_mma(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, int first, int count,
                      kd_accumulator acc) {
    KD_EACH (block, count)
        kd_mma_half(tile, lds, stage, first + block, -1, acc);
}

#endif
