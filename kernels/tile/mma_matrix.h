/* mma.h on AMD's matrix cores, MFMA or WMMA. */
#ifndef KD_TILE_MMA_MATRIX_H
#define KD_TILE_MMA_MATRIX_H

#include "tile/minimums_matrix.h"
#include "tile/scaling_matrix.h"

/* With only int32 sums to keep apart, one MMA may take several blocks. */
#if KD_MATRIX_DEPTH == 64

enum { KD_BLOCKS_PER_MMA = 2 };
typedef kd_i32x4 kd_operand_fragment;

KD_INLINE kd_i32x4 kd_read_operand(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, bool is_b,
                                   int index, int block) {
    const uint32_t k = block * KD_MMA_K + kd_lane() / KD_MATRIX_SIDE * KD_CHUNK_BYTES;
    return *(KD_LOCAL const kd_i32x4 *)kd_fragment_at(tile, lds, stage, is_b, index, k);
}

KD_INLINE void kd_mma_operands(kd_i32x4 a, kd_i32x4 b, kd_i32x4 vecs[1]) {
    vecs[0] = kd_matrix_mma_64(b, a, vecs[0]);
}

#else

enum { KD_BLOCKS_PER_MMA = 1 };
typedef kd_fragment kd_operand_fragment;
#define kd_read_operand kd_read_fragment

KD_INLINE void kd_mma_operands(kd_fragment a, kd_fragment b, kd_i32x4 vecs[KD_MATRIX_VECS]) {
    kd_matrix_acc acc;
    KD_EACH (i, 4 * KD_MATRIX_VECS)
        acc[i] = vecs[i / 4][i % 4];
    acc = kd_matrix_mma(b, a, acc);
    KD_EACH (vec, KD_MATRIX_VECS)
        vecs[vec] = kd_vec4_of(acc, vec);
}

#endif

typedef struct kd_operands {
    kd_operand_fragment a[KD_MAX_ROWS], b[KD_MAX_VECS];
} kd_operands;

KD_INLINE void kd_read_operands(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, int block,
                                kd_operands *to) {
    KD_EACH (i, tile.rows)
        to->a[i] = kd_read_operand(tile, lds, stage, false, i, block);
    KD_EACH (j, kd_b_fragments(tile))
        to->b[j] = kd_read_operand(tile, lds, stage, true, j, block);
}

/* Fragments are double-buffered. Left alone, the scheduler saves registers by waiting for each read. */
KD_INLINE void kd_mma(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, int first, int count,
                      kd_accumulator acc) {
    const int turns = count / KD_BLOCKS_PER_MMA;
    kd_operands buffers[2];
    kd_read_operands(tile, lds, stage, first, &buffers[0]);
    KD_EACH (turn, turns) {
        if (turn + 1 < turns)
            kd_read_operands(tile, lds, stage, first + (turn + 1) * KD_BLOCKS_PER_MMA,
                             &buffers[(turn + 1) % 2]);
        kd_sched_barrier();
        KD_EACH (j, kd_b_fragments(tile)) {
            KD_EACH (i, tile.rows)
                kd_mma_operands(buffers[turn % 2].a[i], buffers[turn % 2].b[j], &acc[i][j * KD_MATRIX_VECS]);
        }
        kd_sched_barrier();
    }
}

#endif
