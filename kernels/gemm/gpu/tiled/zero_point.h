/* Zero points in the tiled kernels: sum((a - zero) * b) = sum(a * b) - zero * sum(b), so the products need
 * not know of them. */
#ifndef KD_GEMM_GPU_TILED_ZERO_POINT_H
#define KD_GEMM_GPU_TILED_ZERO_POINT_H

#include "gemm/gpu/tiled/epilogue.h"
#include "gemm/gpu/tiled/feed.h"

KD_INLINE void kd_flip_signs(kd_feed a, int32_t flip) {
    KD_EACH (pass, a.passes)
        a.held->chunks[pass] ^= flip;
}

/* The sums cost least while the chunks pass by. */
KD_INLINE void kd_sum_rows(kd_feed b, int32_t chunk_sums[]) {
    KD_EACH (pass, b.passes)
        chunk_sums[pass] = kd_dot16(b.held->chunks[pass], KD_BYTE_ONES, chunk_sums[pass]);
}

/* The sums of the tile's rows of b, over this split of K. */
KD_INLINE void kd_share_b_sums(kd_feed b, const int32_t chunk_sums[], KD_LOCAL int32_t *b_sums) {
    kd_tile tile = b.tile;
    KD_EACH (pass, b.passes) {
        int32_t sum = chunk_sums[pass];
        KD_UNROLL
        for (int distance = 1; distance < kd_tile_chunks(tile); distance *= 2)
            sum += (int32_t)kd_lane_xor(sum, distance);
        if (kd_feed_k(tile) == 0)
            b_sums[kd_feed_row(tile) + pass * kd_rows_per_pass(tile)] = b.packed ? sum >> KD_I4_SHIFT : sum;
    }
}

#endif
