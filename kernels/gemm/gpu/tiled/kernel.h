/* The one body of the tiled kernels. A module includes an engine and this file, then lists its variants. */
#ifndef KD_GEMM_GPU_TILED_KERNEL_H
#define KD_GEMM_GPU_TILED_KERNEL_H

#include "gemm/gpu/tiled/epilogue.h"
#include "gemm/gpu/tiled/feed.h"
#include "gemm/gpu/tiled/zero_point.h"

/* The steps of one split of K. A ragged one, if there is one, comes first, so that the main loop checks no
 * bounds. The whole ones go round from a start that depends on the tile: rows are often a power of two apart,
 * and workgroups in step would then all queue at one memory channel. */
typedef struct kd_walk {
    uint32_t begin, end; /* of the whole steps */
    uint32_t ragged;     /* elements after them */
    uint32_t at, next;
} kd_walk;

KD_INLINE kd_walk kd_walk_of(const kd_gemm_grid_args *args, kd_tile tile, kd_tile_origin origin) {
    enum { CHANNEL_BYTES = 256, CHANNELS = 16 };
    uint32_t begin = origin.split * args->split_length;
    uint32_t length = kd_min_u32(args->work.k - begin, args->split_length), ragged = length % tile.depth;
    uint32_t lead = origin.n / tile.n % CHANNELS * CHANNEL_BYTES;
    while (lead && lead >= length - ragged)
        lead = lead / 2 / CHANNEL_BYTES * CHANNEL_BYTES;
    return (kd_walk){begin, begin + length - ragged, ragged, 0, begin + lead};
}

KD_INLINE void kd_walk_to(kd_walk *walk, uint32_t k, kd_feed a, kd_feed b) {
    kd_move_along_k(a, (int32_t)(k - walk->at));
    kd_move_along_k(b, (int32_t)(k - walk->at));
    walk->at = k;
}

KD_INLINE void kd_fetch_next(kd_walk *walk, kd_feed a, kd_feed b) {
    kd_walk_to(walk, walk->next, a, b);
    kd_fetch_chunks(a);
    kd_fetch_chunks(b);
    kd_fetch_scales(a);
    kd_fetch_scales(b);
    walk->next += a.tile.depth;
    if (walk->next == walk->end)
        walk->next = walk->begin;
}

/* `totals` holds the bits of floats. */
KD_INLINE void kd_multiply_blocks(kd_tile tile, KD_LOCAL const char *shared, uint32_t buffer,
                                  kd_sums totals) {
    KD_EACH (block, tile.depth / KD_GEMM_BLOCK) {
        kd_sums sums;
        kd_clear_sums(tile, sums);
        kd_multiply(tile, shared, buffer, block, 1, sums);
        KD_LOCAL const char *scales = shared + kd_scale_place(tile, buffer, 0, block);
        KD_EACH (j, tile.quads) {
            kd_f32x4 b_scale = *(KD_LOCAL const kd_f32x4 *)(scales + 4 * (tile.m + kd_share_column(tile, j)));
            KD_EACH (i, tile.rows) {
                float a_scale = *(KD_LOCAL const float *)(scales + 4 * kd_share_row(tile, i));
                totals[i][j] = (kd_i32x4)kd_scale_quad(kd_to_floats(sums[i][j]), a_scale, b_scale,
                                                       (kd_f32x4)totals[i][j]);
            }
        }
        kd_sched_barrier();
    }
}

KD_INLINE void kd_undo_widening(kd_tile tile, kd_sums sums) {
    KD_EACH (i, tile.rows) {
        KD_EACH (j, tile.quads)
            sums[i][j] >>= KD_I4_SHIFT;
    }
}

KD_INLINE void kd_tiled_gemm(const kd_gemm_grid_args *args, kd_tile tile, KD_LOCAL char *shared) {
    const kd_gemm_work *work = &args->work;
    kd_tile_origin origin = kd_tile_origin_of(args, tile);
    kd_walk walk = kd_walk_of(args, tile, origin);
    bool has_zero_point = !tile.blocked && kd_has_zero_point(work),
         sums_b = !tile.blocked && kd_lacks_b_sums(work);
    kd_held a_held, b_held;
    kd_feed a = kd_feed_open(tile, work, KD_GEMM_A, origin.m, &a_held);
    kd_feed b = kd_feed_open(tile, work, KD_GEMM_B, origin.n, &b_held);
    kd_sums sums;
    kd_clear_sums(tile, sums);
    int32_t b_sums[KD_MAX_PASSES] = {0};

    kd_pdl_sync();
    uint32_t steps_left = (walk.end - walk.begin) / tile.depth;
    if (walk.ragged || !steps_left) {
        kd_walk_to(&walk, walk.end, a, b);
        kd_fetch_partly(a, walk.ragged);
        kd_fetch_partly(b, walk.ragged);
        steps_left++;
    } else {
        kd_fetch_next(&walk, a, b);
    }
    uint32_t buffer = 0;
    KD_ROLLED
    do {
        if (b.packed)
            kd_widen_chunks(b);
        if (has_zero_point)
            kd_flip_signs(a, kd_sign_flip(work));
        if (sums_b)
            kd_sum_rows(b, b_sums);
        if (tile.buffers == 1)
            kd_barrier();
        kd_stash(a, shared, buffer);
        kd_stash(b, shared, buffer);
        kd_barrier(); /* on gfx906 and gfx908 it waits for all loads, so they start after it */
        if (--steps_left)
            kd_fetch_next(&walk, a, b);
        if (tile.blocked)
            kd_multiply_blocks(tile, shared, buffer, sums);
        else
            kd_multiply(tile, shared, buffer, 0, tile.depth / KD_GEMM_BLOCK, sums);
        buffer ^= (tile.buffers - 1) * KD_BUFFER_BYTES(tile.m, tile.n, tile.depth, tile.blocked);
    } while (steps_left);

    if (!tile.blocked && b.packed)
        kd_undo_widening(tile, sums);
    KD_LOCAL int32_t *staged = (KD_LOCAL int32_t *)shared;
    if (has_zero_point) {
        kd_barrier();
        if (sums_b)
            kd_share_b_sums(b, b_sums, staged);
        else
            kd_stage_given_b_sums(work, tile, origin, staged);
        kd_barrier();
    }
    if (args->partials.sums) {
        if (has_zero_point && origin.m == 0 &&
            kd_thread() < kd_min_u32(args->partials.pitch - origin.n, tile.n))
            kd_partial_b_sums(args, origin.split)[origin.n + kd_thread()] = staged[kd_thread()];
        kd_leave_share(args, tile, origin, sums);
        return;
    }
    if (!tile.blocked)
        kd_convert_sums(work, tile, origin.m, staged, sums);
    kd_finish_share(args, tile, origin, sums);
}

/* The register caps are cut to AMD's measure. Under them ptxas may spill, which fails the build. */
#ifdef __NVPTX__
#define KD_TILED_GROUPS(groups) (((groups) + 1) / 2)
#else
#define KD_TILED_GROUPS(groups) (groups)
#endif

#define KD_TILED(name, m, n, depth, rows, columns, buffers, groups, blocked)                               \
    KD_KERNEL(gemm_i8_##name, KD_TILE_THREADS(m, n, rows, columns), KD_TILED_GROUPS(groups),               \
              kd_gemm_grid_args) {                                                                         \
        _Static_assert(KD_TILE_THREADS(m, n, rows, columns) >= (n), "a thread to each sum of b");          \
        _Static_assert((m) * (depth) % (KD_TILE_THREADS(m, n, rows, columns) * KD_GEMM_CHUNK) == 0 &&      \
                           (n) * (depth) % (KD_TILE_THREADS(m, n, rows, columns) * KD_GEMM_CHUNK) == 0,    \
                       "every thread must load as many chunks");                                           \
        KD_SHARED char shared[(buffers) * KD_BUFFER_BYTES(m, n, depth, blocked)]                           \
            __attribute__((aligned(KD_BANK_BYTES)));                                                       \
        kd_tiled_gemm(args, (kd_tile){m, n, depth, rows, (columns) / 4, KD_ENGINE_UNIT, buffers, blocked}, \
                      shared);                                                                             \
    }

#endif
