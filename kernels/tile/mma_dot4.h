/* mma.h on the dot4 instruction, by outer products: one 16-byte read of LDS brings a thread a word of four
 * neighbouring rows. */
#ifndef KD_TILE_MMA_DOT4_H
#define KD_TILE_MMA_DOT4_H

#include "tile/scaling.h"

enum { KD_DOT4_BYTES = 4 };

KD_INLINE int kd_mma_unit(int depth) {
    (void)depth;
    return KD_DOT4_BYTES;
}

KD_INLINE uint32_t kd_threads_across(kd_tile tile) {
    return tile.n / (4 * tile.vecs);
}

KD_INLINE uint32_t kd_acc_row(kd_tile tile, uint32_t row) {
    return 4 * (kd_thread() / kd_threads_across(tile)) + row / 4 * (4 * tile.m / tile.rows) + row % 4;
}

KD_INLINE uint32_t kd_acc_column(kd_tile tile, uint32_t vec) {
    return 4 * (kd_thread() % kd_threads_across(tile)) + vec * (tile.n / tile.vecs);
}

/* The word at `k` of four of the thread's rows. */
KD_INLINE kd_i32x4 kd_a_fragment(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, int vec, int k) {
    int further = vec * (4 * tile.m / tile.rows);
    return *(KD_LOCAL const kd_i32x4 *)(lds + kd_lds_offset(tile, stage, kd_acc_row(tile, 0), further, k));
}

KD_INLINE kd_i32x4 kd_b_fragment(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, int vec, int k) {
    int further = tile.m + vec * (tile.n / tile.vecs);
    return *(KD_LOCAL const kd_i32x4 *)(lds + kd_lds_offset(tile, stage, kd_acc_column(tile, 0), further, k));
}

KD_INLINE kd_i32x4 kd_dot_vec4(kd_tile tile, int32_t a, kd_i32x4 b, kd_i32x4 acc) {
    KD_EACH (i, 4) /* a block's accumulators start from a constant 0, which needs no register */
        acc[i] = tile.blocked ? kd_dot4(a, b[i], acc[i]) : kd_dot4_in_place(a, b[i], acc[i]);
    return acc;
}

#ifdef KD_EMULATES_DOT4

enum { KD_TILE_BIAS = KD_DOT4_BIAS };

/* Widened operands take the registers, and a turn is so long that another wave covers a read. */
KD_INLINE int kd_turns_ahead(kd_tile tile) {
    (void)tile;
    return 0;
}

/* A row at a time, so that only one word of a is widened at once. */
KD_INLINE void kd_outer_product(kd_tile tile, kd_i32x4 a, const kd_i32x4 *b, kd_accumulator acc) {
    KD_EACH (row, 4) {
        KD_EACH (j, tile.vecs)
            KD_EACH (i, 4)
                acc[row][j][i] = kd_dot4_biased(a[row], b[j][i], acc[row][j][i]);
        kd_sched_barrier();
    }
}

#else

enum { KD_TILE_BIAS = 0 };

/* Reads run 32 dot4 ahead, which covers their latency. */
KD_INLINE int kd_turns_ahead(kd_tile tile) {
    return tile.vecs == 1 ? 2 : 1;
}

/* Adds the products of four rows' words with the thread's columns, and KD_TILE_BIAS. */
KD_INLINE void kd_outer_product(kd_tile tile, kd_i32x4 a, const kd_i32x4 *b, kd_accumulator acc) {
    KD_EACH (j, tile.vecs)
        KD_EACH (row, 4)
            acc[row][j] = kd_dot_vec4(tile, a[row], b[j], acc[row][j]);
    kd_sched_barrier();
}

#endif

/* A software pipeline, whose turn takes one fragment of a through all the thread's columns. Left alone, the
 * scheduler reads further ahead and spills. */
KD_INLINE void kd_mma_bytes(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, int first, int bytes,
                            kd_accumulator acc) {
    enum { SLOTS = 4 };
    int per_word = tile.rows / 4, turns = bytes / 4 * per_word, ahead = kd_turns_ahead(tile);
    kd_i32x4 a[SLOTS], b[SLOTS][KD_MAX_VECS];
    KD_EACH (row, tile.rows)
        KD_EACH (j, tile.vecs)
            acc[row][j] -= bytes / 4 * KD_TILE_BIAS;
    KD_EACH (read, turns + ahead) {
        int turn = read - ahead, k = first + read / per_word * 4;
        if (read < turns) {
            a[read % SLOTS] = kd_a_fragment(tile, lds, stage, read % per_word, k);
            KD_EACH (j, tile.vecs)
                if (read % per_word == 0)
                    b[read / per_word % SLOTS][j] = kd_b_fragment(tile, lds, stage, j, k);
        }
        if (turn < 0)
            continue;
        kd_sched_barrier();
        kd_outer_product(tile, a[turn % SLOTS], b[turn / per_word % SLOTS], &acc[turn % per_word * 4]);
    }
}

KD_INLINE void kd_mma(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, int first, int count,
                      kd_accumulator acc) {
    kd_mma_bytes(tile, lds, stage, first * KD_MMA_K, count * KD_MMA_K, acc);
}

KD_INLINE void kd_mma_half(kd_tile tile, KD_LOCAL const char *lds, uint32_t stage, int block, int half,
                           kd_accumulator acc) {
    kd_mma_bytes(tile, lds, stage, block * KD_MMA_K + half * KD_CHUNK_BYTES, KD_CHUNK_BYTES, acc);
}

KD_INLINE uint32_t kd_lds_row_of_b(uint32_t row) {
    return row;
}

#endif
