/* Moves one operand of a tile into shared memory, a step at a time. `fetch` starts the loads and `stash`
 * waits for them, so the products of a whole step fit in between.
 *
 * Neighbouring threads take the chunks of one row, and so whole cache lines. Rows past the operand's end
 * repeat its last one; their results are never stored. */
#ifndef KD_GEMM_GPU_TILED_FEED_H
#define KD_GEMM_GPU_TILED_FEED_H

#include "gemm/gpu/tiled/tile.h"

enum { KD_MAX_PASSES = 8 };

/* What a thread holds of one operand, for each of its passes over the rows. */
typedef struct kd_held {
    uint32_t at[KD_MAX_PASSES];
    kd_i32x4 chunks[KD_MAX_PASSES];
    KD_GLOBAL const char *scale_at[KD_MAX_PASSES];
    kd_term_bits scale_bits[KD_MAX_PASSES];
} kd_held;

/* Apart from kd_held, so that loops over that have constant bounds before it is split into registers. */
typedef struct kd_feed {
    kd_tile tile;
    int rows, first_row; /* in shared memory */
    int passes, scale_passes;
    bool packed; /* i4 */
    KD_GLOBAL const char *data;
    kd_terms scales;
    kd_held *held;
} kd_feed;

KD_INLINE int kd_rows_per_pass(kd_tile tile) {
    return kd_tile_threads(tile) / kd_tile_chunks(tile);
}

KD_INLINE uint32_t kd_feed_row(kd_tile tile) {
    return kd_thread() / kd_tile_chunks(tile);
}

KD_INLINE uint32_t kd_feed_k(kd_tile tile) {
    return kd_thread() % kd_tile_chunks(tile) * KD_GEMM_CHUNK;
}

/* Where the thread's load starts in a step. A load of i4 holds two chunks, so two threads share it. */
KD_INLINE uint32_t kd_feed_byte(kd_feed feed) {
    return (kd_feed_k(feed.tile) >> feed.packed) / KD_GEMM_CHUNK * KD_GEMM_CHUNK;
}

KD_INLINE uint32_t kd_scale_row(kd_tile tile, int pass) {
    return kd_thread() / (tile.depth / KD_GEMM_BLOCK) + pass * 2 * kd_rows_per_pass(tile);
}

KD_INLINE uint32_t kd_scale_block(kd_tile tile) {
    return kd_thread() % (tile.depth / KD_GEMM_BLOCK);
}

KD_INLINE kd_feed kd_feed_open(kd_tile tile, const kd_gemm_work *work, enum kd_gemm_operand which,
                               uint32_t origin, kd_held *held) {
    bool is_a = which == KD_GEMM_A;
    kd_matrix matrix = kd_operand(work, which);
    int rows = is_a ? tile.m : tile.n, passes = rows / kd_rows_per_pass(tile);
    kd_feed feed = {.tile = tile,
                    .rows = rows,
                    .first_row = is_a ? 0 : tile.m,
                    .passes = passes,
                    .scale_passes = tile.blocked ? (passes + 1) / 2 : 0, /* a scale to two chunks */
                    .packed = !is_a && matrix.view.dtype == KD_I4,
                    .data = matrix.view.data,
                    .scales = kd_terms_of(work, is_a ? KD_GEMM_A_SCALE : KD_GEMM_B_SCALE),
                    .held = held};
    uint32_t last = kd_min_u32(origin + feed.rows, is_a ? work->m : work->n) - 1;
    KD_EACH (pass, feed.passes) {
        uint32_t row = kd_min_u32(origin + kd_feed_row(tile) + pass * kd_rows_per_pass(tile), last);
        feed.held->at[pass] = row * (uint32_t)(matrix.row >> feed.packed) + kd_feed_byte(feed);
    }
    KD_EACH (pass, feed.scale_passes)
        feed.held->scale_at[pass] =
            feed.scales.data + kd_scale_block(tile) * feed.scales.block_bytes +
            kd_min_u32(origin + kd_scale_row(tile, pass), last) * feed.scales.row_bytes;
    return feed;
}

/* By whole steps, either way. */
KD_INLINE void kd_move_along_k(kd_feed feed, int32_t distance) {
    KD_EACH (pass, feed.passes)
        feed.held->at[pass] += feed.packed ? distance >> 1 : distance;
    KD_EACH (pass, feed.scale_passes)
        feed.held->scale_at[pass] += distance / KD_GEMM_BLOCK * feed.scales.block_bytes;
}

KD_INLINE void kd_fetch_chunks(kd_feed feed) {
    KD_EACH (pass, feed.passes)
        feed.held->chunks[pass] = kd_load_chunk(feed.data + feed.held->at[pass]);
}

KD_INLINE void kd_fetch_scales(kd_feed feed) {
    kd_load_terms(feed.scales, feed.held->scale_at, feed.scale_passes, feed.held->scale_bits);
}

KD_INLINE kd_i32x4 kd_push_byte(kd_i32x4 chunk, uint32_t byte) {
    return (kd_i32x4){kd_permute_bytes(byte, chunk.x, 0x6540), kd_permute_bytes(chunk.x, chunk.y, 0x6543),
                      kd_permute_bytes(chunk.y, chunk.z, 0x6543), kd_permute_bytes(chunk.z, chunk.w, 0x6543)};
}

/* The chunks that K ends in, byte by byte from the last of their `length` elements down. */
KD_INLINE void kd_fetch_bytes(kd_feed feed, int length) {
    KD_ROLLED
    for (int i = (length - 1) >> feed.packed; i >= 0; i--) {
        uint32_t mask = feed.packed && 2 * i + 1 == length ? 0x0f : 0xff;
        KD_EACH (pass, feed.passes)
            feed.held->chunks[pass] =
                kd_push_byte(feed.held->chunks[pass], feed.data[feed.held->at[pass] + i] & mask);
    }
}

/* For a step of which only `length` elements lie inside K. The others count as zero and are not read. */
KD_INLINE void kd_fetch_partly(kd_feed feed, int length) {
    KD_EACH (pass, feed.passes)
        feed.held->chunks[pass] = 0;
    KD_EACH (pass, feed.scale_passes)
        feed.held->scale_bits[pass].slot[0] = feed.held->scale_bits[pass].slot[KD_NARROW_SLOT] = 0;
    int own = length - (int)(kd_feed_byte(feed) << feed.packed);
    if (own >= KD_GEMM_CHUNK << feed.packed)
        kd_fetch_chunks(feed);
    else if (!feed.tile.blocked)
        kd_fetch_bytes(feed, own);
    if ((int)kd_scale_block(feed.tile) * KD_GEMM_BLOCK < length)
        kd_fetch_scales(feed);
}

KD_INLINE void kd_widen_chunks(kd_feed feed) {
    bool second = kd_thread() % 2;
    KD_EACH (pass, feed.passes) {
        kd_i32x4 own = second ? feed.held->chunks[pass].zwzw : feed.held->chunks[pass];
        kd_i32x4 even = kd_even_nibbles(own), odd = kd_odd_nibbles(own);
        feed.held->chunks[pass] =
            (kd_i32x4){kd_permute_bytes(even.x, odd.x, 0x5140), kd_permute_bytes(even.x, odd.x, 0x7362),
                       kd_permute_bytes(even.y, odd.y, 0x5140), kd_permute_bytes(even.y, odd.y, 0x7362)};
    }
}

KD_INLINE void kd_stash_chunk(kd_tile tile, KD_LOCAL char *at, kd_i32x4 chunk) {
    int plane = (tile.m + tile.n) * tile.unit;
    if (tile.unit == 16) {
        *(KD_LOCAL kd_i32x4 *)at = chunk;
    } else if (tile.unit == 8) {
        *(KD_LOCAL kd_i32x2 *)at = chunk.lo;
        *(KD_LOCAL kd_i32x2 *)(at + plane) = chunk.hi;
    } else {
        KD_EACH (i, 4)
            *(KD_LOCAL int32_t *)(at + i * plane) = chunk[i];
    }
}

KD_INLINE void kd_stash(kd_feed feed, KD_LOCAL char *shared, uint32_t buffer) {
    kd_tile tile = feed.tile;
    KD_EACH (pass, feed.passes) {
        int further = feed.first_row + pass * kd_rows_per_pass(tile);
        kd_stash_chunk(tile,
                       shared + kd_tile_place(tile, buffer, kd_feed_row(tile), further, kd_feed_k(tile)),
                       feed.held->chunks[pass]);
    }
    KD_EACH (pass, feed.scale_passes) {
        uint32_t row = kd_scale_row(tile, pass);
        float scale = kd_float_term(feed.scales, &feed.held->scale_bits[pass]);
        if (feed.passes % 2 == 0 || row < (uint32_t)feed.rows)
            *(KD_LOCAL float *)(shared +
                                kd_scale_place(tile, buffer, feed.first_row + row, kd_scale_block(tile))) =
                scale * (feed.packed ? 1.0f / (1 << KD_I4_SHIFT) : 1);
    }
}

#endif
