/* mma.h on AMD's matrix cores, MFMA or WMMA. b is the instruction's x and a is its y, so that a lane's vec4
 * run along the rows of c. */
#ifndef KD_TILE_MMA_MATRIX_H
#define KD_TILE_MMA_MATRIX_H

#include "arch/amd_matrix.h"
#include "tile/mma.h"

enum { KD_MMA_UNIT = KD_FRAGMENT_BYTES < KD_CHUNK_BYTES ? KD_FRAGMENT_BYTES : KD_CHUNK_BYTES };

KD_INLINE uint32_t kd_wave_width(kd_tile tile) {
    return tile.vecs / KD_MATRIX_VECS * KD_MATRIX_SIDE;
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

KD_INLINE kd_fragment kd_read_fragment(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, uint32_t row,
                                       int further, int block) {
    uint32_t k = block * KD_MMA_K + kd_fragment_start();
    KD_LOCAL const char *first = lds + kd_lds_offset(tile, stage, row, further, k);
#if KD_FRAGMENT_BYTES > 16
    kd_fragment fragment;
    fragment.lo = *(KD_LOCAL const kd_i32x4 *)first;
    fragment.hi = *(KD_LOCAL const kd_i32x4 *)(lds + kd_lds_offset(tile, stage, row, further, k + 16));
    return fragment;
#else
    return *(KD_LOCAL const kd_fragment *)first;
#endif
}

KD_INLINE void kd_mma_fragments(kd_fragment a, kd_fragment b, kd_i32x4 vecs[KD_MATRIX_VECS]) {
#if KD_WAVE == 64
    vecs[0] = kd_matrix_mma(b, a, vecs[0]);
#else
    kd_matrix_acc acc =
        kd_matrix_mma(b, a, __builtin_shufflevector(vecs[0], vecs[1], 0, 1, 2, 3, 4, 5, 6, 7));
    vecs[0] = acc.lo;
    vecs[1] = acc.hi;
#endif
}

typedef struct kd_fragments {
    kd_fragment a[KD_MAX_ROWS], b[KD_MAX_VECS];
} kd_fragments;

KD_INLINE void kd_read_block(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, int block,
                             kd_fragments *to) {
    KD_EACH (i, tile.rows)
        to->a[i] = kd_read_fragment(tile, lds, stage, kd_acc_row(tile, 0), i * KD_MATRIX_SIDE, block);
    KD_EACH (j, tile.vecs / KD_MATRIX_VECS)
        to->b[j] = kd_read_fragment(tile, lds, stage, kd_wave_column(tile) + kd_fragment_x_row(),
                                    tile.m + j * KD_MATRIX_SIDE, block);
}

/* Fragments are double-buffered. Left alone, the scheduler saves registers by waiting for each read. With
 * block scales it is left alone, since it then overlaps the MMAs with their scaling. */
KD_INLINE void kd_mma(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, int first, int count,
                      kd_accumulator acc) {
    kd_fragments buffers[2];
    kd_read_block(tile, lds, stage, first, &buffers[0]);
    KD_EACH (block, count) {
        if (block + 1 < count)
            kd_read_block(tile, lds, stage, first + block + 1, &buffers[(block + 1) % 2]);
        if (!tile.blocked)
            kd_sched_barrier();
        KD_EACH (j, tile.vecs / KD_MATRIX_VECS) {
            KD_EACH (i, tile.rows)
                kd_mma_fragments(buffers[block % 2].a[i], buffers[block % 2].b[j],
                                 &acc[i][j * KD_MATRIX_VECS]);
        }
        if (!tile.blocked)
            kd_sched_barrier();
    }
}

/* The instructions' lanes hold the halves apart, so this is a whole MMA with the other half of b cleared. */
KD_INLINE void kd_mma_half(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, int block, int half,
                           kd_accumulator acc) {
    kd_fragments fragments;
    kd_read_block(tile, lds, stage, block, &fragments);
    KD_EACH (j, tile.vecs / KD_MATRIX_VECS) {
        KD_EACH (word, KD_FRAGMENT_BYTES / 4)
            if ((kd_fragment_start() + 4 * word) / KD_CHUNK_BYTES != (uint32_t)half)
                fragments.b[j][word] = 0;
        KD_EACH (i, tile.rows)
            kd_mma_fragments(fragments.a[i], fragments.b[j], &acc[i][j * KD_MATRIX_VECS]);
    }
}

KD_INLINE uint32_t kd_lds_row_of_b(uint32_t row) {
    return row;
}

#endif
