/* Zero points in the tiled kernels: sum((a - zero) * b) = sum(a * b) - zero * sum(b), so the products need
 * not know of them. */
#ifndef KD_GEMM_GPU_TILED_ZERO_POINT_H
#define KD_GEMM_GPU_TILED_ZERO_POINT_H

#include "gemm/gpu/tiled/feed.h"
#include "gemm/gpu/tiled/epilogue.h"

KD_INLINE void kd_flip_signs(kd_feed a, int32_t flip) {
    KD_EACH (pass, a.passes)
        a.held->chunks[pass] ^= flip;
}

/* The sums cost least while the chunks pass by. */
KD_INLINE void kd_sum_rows(kd_feed b, int32_t chunk_sums[]) {
    KD_EACH (pass, b.passes)
        chunk_sums[pass] = kd_dot16(b.held->chunks[pass], KD_BYTE_ONES, chunk_sums[pass]);
}

/* The sums of the tile's rows of b, over this split of K. Given ones all count towards the first split. */
KD_INLINE void kd_share_b_sums(const kd_gemm_work *work, kd_feed b, kd_tile_origin origin,
                               const int32_t chunk_sums[], KD_LOCAL int32_t *b_sums) {
    kd_tile tile = b.tile;
    if (!kd_lacks_b_sums(work)) {
        int32_t weight = origin.split ? 0 : b.packed ? 1 << KD_I4_SHIFT : 1;
        if (kd_thread() < (uint32_t)tile.n)
            b_sums[kd_thread()] = weight * kd_given_b_sum(work, origin.n + kd_thread());
        return;
    }
    KD_EACH (pass, b.passes) {
        int32_t sum = chunk_sums[pass];
        KD_UNROLL
        for (int distance = 1; distance < kd_tile_chunks(tile); distance *= 2)
            sum += (int32_t)kd_lane_xor(sum, distance);
        if (kd_feed_k(tile) == 0)
            b_sums[kd_feed_row(tile) + pass * kd_rows_per_pass(tile)] = sum;
    }
}

KD_INLINE void kd_apply_zero_point(const kd_gemm_work *work, kd_feed b, kd_tile_origin origin,
                                   KD_LOCAL int32_t *shared, const int32_t chunk_sums[], kd_sums sums) {
    kd_tile tile = b.tile;
    kd_term_bits zeros[KD_MAX_ROWS];
    kd_load_row_terms(tile, kd_terms_of(work, KD_GEMM_A_ZERO), origin.m, work->m - 1, zeros);
    kd_barrier();
    kd_share_b_sums(work, b, origin, chunk_sums, shared);
    kd_barrier();
    KD_EACH (i, tile.rows) {
        int32_t zero = kd_flipped_zero_point(work, (int32_t)zeros[i].slot[0]);
        KD_EACH (j, tile.quads)
            sums[i][j] -= zero * *(KD_LOCAL const kd_i32x4 *)&shared[kd_share_column(tile, j)];
    }
}

#endif
