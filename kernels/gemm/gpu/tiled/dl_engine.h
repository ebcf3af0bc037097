/* Multiplies a tile with dot4. A thread takes outer products: one 16-byte read of shared memory brings it a
 * word of four neighbouring rows. */
#ifndef KD_GEMM_GPU_TILED_DL_ENGINE_H
#define KD_GEMM_GPU_TILED_DL_ENGINE_H

#include "gemm/gpu/tiled/tile.h"

enum { KD_ENGINE_UNIT = 4 };

KD_INLINE uint32_t kd_threads_across(kd_tile tile) {
    return tile.n / (4 * tile.quads);
}

KD_INLINE uint32_t kd_share_row(kd_tile tile, uint32_t row) {
    return 4 * (kd_thread() / kd_threads_across(tile)) + row / 4 * (4 * tile.m / tile.rows) + row % 4;
}

KD_INLINE uint32_t kd_share_column(kd_tile tile, uint32_t quad) {
    return 4 * (kd_thread() % kd_threads_across(tile)) + quad * (tile.n / tile.quads);
}

/* The word at `k` of the rows of one quad of the thread's. */
KD_INLINE kd_i32x4 kd_read_a(kd_tile tile, KD_LOCAL const char *shared, uint32_t buffer, int quad, int k) {
    int further = quad * (4 * tile.m / tile.rows);
    return *(KD_LOCAL const kd_i32x4 *)(shared +
                                        kd_tile_place(tile, buffer, kd_share_row(tile, 0), further, k));
}

KD_INLINE kd_i32x4 kd_read_b(kd_tile tile, KD_LOCAL const char *shared, uint32_t buffer, int quad, int k) {
    int further = tile.m + quad * (tile.n / tile.quads);
    return *(KD_LOCAL const kd_i32x4 *)(shared +
                                        kd_tile_place(tile, buffer, kd_share_column(tile, 0), further, k));
}

KD_INLINE kd_i32x4 kd_dot_quad(kd_tile tile, int32_t a, kd_i32x4 b, kd_i32x4 sums) {
    KD_EACH (i, 4) /* a block's sums start from a constant 0, which needs no register */
        sums[i] = tile.blocked ? kd_dot4(a, b[i], sums[i]) : kd_dot4_into(a, b[i], sums[i]);
    return sums;
}

/* A turn takes one word of four rows of a through all the thread's columns. Reads run 32 dot4 ahead, which
 * covers their latency; left alone, the scheduler reads further ahead and spills. */
KD_INLINE void kd_multiply(kd_tile tile, KD_LOCAL const char *shared, uint32_t buffer, int first, int count,
                           kd_sums sums) {
    enum { RING = 4 };
    int per_word = tile.rows / 4, turns = count * KD_GEMM_BLOCK / 4 * per_word,
        ahead = tile.quads == 1 ? 2 : 1;
    kd_i32x4 a[RING], b[RING][KD_MAX_QUADS];
    KD_EACH (read, turns + ahead) {
        int turn = read - ahead, k = first * KD_GEMM_BLOCK + read / per_word * 4;
        if (read < turns) {
            a[read % RING] = kd_read_a(tile, shared, buffer, read % per_word, k);
            KD_EACH (j, tile.quads)
                if (read % per_word == 0)
                    b[read / per_word % RING][j] = kd_read_b(tile, shared, buffer, j, k);
        }
        if (turn < 0)
            continue;
        kd_sched_barrier();
        KD_EACH (j, tile.quads) {
            KD_EACH (i, 4) {
                kd_i32x4 *quad = &sums[turn % per_word * 4 + i][j];
                *quad = kd_dot_quad(tile, a[turn % RING][i], b[turn / per_word % RING][j], *quad);
            }
        }
        kd_sched_barrier();
    }
}

#endif
