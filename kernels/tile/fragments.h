/* Where a wave's fragments lie, on AMD's matrix cores. b is the instruction's x and a is its y, so that a
 * lane's vec4 run along the rows of c. */
#ifndef KD_TILE_FRAGMENTS_H
#define KD_TILE_FRAGMENTS_H

#include "arch/amd_matrix.h"
#include "tile/mma.h"

/* A unit is what a lane reads at once. Half a fragment of MFMA is a word, but two lanes share their unit. */
KD_INLINE int kd_mma_unit(int depth) {
    if (KD_WAVE == 64)
        return depth >= 64 && KD_MATRIX_DEPTH == 64 ? KD_CHUNK_BYTES : KD_FRAGMENT_BYTES;
    return (int)kd_min_u32(depth < KD_MMA_K ? KD_FRAGMENT_BYTES / 2 : KD_FRAGMENT_BYTES, KD_CHUNK_BYTES);
}

KD_INLINE int kd_b_fragments(kd_tile tile) {
    return tile.vecs / KD_MATRIX_VECS;
}

KD_INLINE uint32_t kd_wave_width(kd_tile tile) {
    return kd_b_fragments(tile) * KD_MATRIX_SIDE;
}

KD_INLINE uint32_t kd_wave_column(kd_tile tile) {
    return kd_wave() % (tile.n / kd_wave_width(tile)) * kd_wave_width(tile);
}

KD_INLINE uint32_t kd_acc_row(kd_tile tile, uint32_t row) {
    uint32_t wave_row = kd_wave() / (tile.n / kd_wave_width(tile)) * tile.rows;
    return (wave_row + row) * KD_MATRIX_SIDE + kd_lane() % KD_MATRIX_SIDE;
}

KD_INLINE uint32_t kd_acc_column(kd_tile tile, uint32_t vec) {
    return kd_wave_column(tile) + vec / KD_MATRIX_VECS * KD_MATRIX_SIDE +
           kd_matrix_vec_start(vec % KD_MATRIX_VECS);
}

KD_INLINE uint32_t kd_lds_row_of_b(uint32_t row) {
    return row;
}

/* Byte `k` of the lane's row in a wave's fragment of a or of b. */
KD_INLINE KD_LOCAL const char *kd_fragment_at(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage,
                                              bool is_b, int index, uint32_t k) {
    const uint32_t row = is_b ? kd_wave_column(tile) + kd_fragment_x_row() : kd_acc_row(tile, 0);
    return lds + kd_lds_offset(tile, stage, row, is_b * tile.m + index * KD_MATRIX_SIDE, k) + k % tile.unit;
}

KD_INLINE kd_fragment kd_read_fragment(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, bool is_b,
                                       int index, int block) {
    const uint32_t k = block * KD_MMA_K + kd_fragment_start();
    KD_LOCAL const char *first = kd_fragment_at(tile, lds, stage, is_b, index, k);
    if (KD_FRAGMENT_BYTES <= KD_CHUNK_BYTES)
        return *(KD_LOCAL const kd_fragment *)first;
    kd_fragment fragment;
    fragment.lo = *(KD_LOCAL const kd_fragment_half *)first;
    fragment.hi =
        *(KD_LOCAL const kd_fragment_half *)kd_fragment_at(tile, lds, stage, is_b, index, k + KD_CHUNK_BYTES);
    return fragment;
}

/* Vec4 number `vec` of an instruction's results. */
KD_INLINE kd_i32x4 kd_vec4_of(kd_matrix_acc results, int vec) {
    return (kd_i32x4){results[4 * vec], results[4 * vec + 1], results[4 * vec + 2], results[4 * vec + 3]};
}

#endif
