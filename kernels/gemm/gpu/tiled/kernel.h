/* The one body of the tiled kernels. A module includes an MMA of tile/ and this file, then lists its
 * variants. */
#ifndef KD_GEMM_GPU_TILED_KERNEL_H
#define KD_GEMM_GPU_TILED_KERNEL_H

#include "gemm/gpu/tiled/epilogue.h"
#include "gemm/gpu/tiled/variants.h"
#include "tile/loader.h"

KD_INLINE kd_loader kd_open_operand(const kd_gemm_work *work, kd_tile tile, enum kd_gemm_operand which,
                                    enum kd_format format, uint32_t origin, kd_staged *staged) {
    bool is_a = which == KD_GEMM_A;
    kd_matrix matrix = kd_batch_matrix(work, which);
    kd_loader_source source = {matrix.view.data, matrix.row, is_a ? work->m : work->n, format,
                               kd_scalars_of(work, is_a ? KD_GEMM_A_SCALE : KD_GEMM_B_SCALE)};
    return kd_loader_open(tile, is_a, source, origin, staged);
}

KD_INLINE void kd_move_loaders(kd_k_iterator *iterator, uint32_t k, kd_loader a, kd_loader b) {
    kd_loader_move(a, (int32_t)(k - iterator->at));
    kd_loader_move(b, (int32_t)(k - iterator->at));
    iterator->at = k;
}

KD_INLINE void kd_load_next_step(kd_k_iterator *iterator, kd_loader a, kd_loader b) {
    kd_move_loaders(iterator, iterator->next, a, b);
    kd_loader_load_chunks(a);
    kd_loader_load_chunks(b);
    kd_loader_load_scales(a);
    kd_loader_load_scales(b);
    kd_k_advance(a.tile, iterator);
}

/* The residue of K, if there is one, comes first, so that the loop checks no bounds. Returns the number of
 * steps. */
KD_INLINE uint32_t kd_load_first_step(kd_k_iterator *iterator, kd_loader a, kd_loader b) {
    uint32_t steps = (iterator->end - iterator->begin) / a.tile.k;
    if (iterator->residue || !steps) {
        kd_move_loaders(iterator, iterator->end, a, b);
        kd_loader_load_residue(a, iterator->residue);
        kd_loader_load_residue(b, iterator->residue);
        return steps + 1;
    }
    kd_load_next_step(iterator, a, b);
    return steps;
}

/* Makes i8 of both operands. The rows of b are summed as they pass through registers, where that costs least.
 */
KD_INLINE void kd_unpack_step(const kd_gemm_work *work, kd_loader a, kd_loader b, int32_t b_sums[]) {
    kd_loader_unpack(b);
    if (!a.tile.blocked && kd_has_zero_point(work)) {
        KD_EACH (pass, a.passes)
            a.staged->chunks[pass] ^= kd_sign_flip(work);
    }
    if (!a.tile.blocked && kd_lacks_b_sums(work))
        kd_loader_sum(b, b_sums);
}

/* Starts with the loaders at k = 0, and with a cleared accumulator. */
typedef void kd_mainloop_fn(const kd_gemm_work *work, kd_k_iterator *iterator, kd_loader a, kd_loader b,
                            KD_LOCAL char *lds, kd_accumulator acc, int32_t b_sums[]);

KD_INLINE void kd_mainloop(const kd_gemm_work *work, kd_k_iterator *iterator, kd_loader a, kd_loader b,
                           KD_LOCAL char *lds, kd_accumulator acc, int32_t b_sums[]) {
    kd_tile tile = a.tile;
    uint32_t steps_left = kd_load_first_step(iterator, a, b), stage = 0;
    KD_ROLLED
    do {
        kd_unpack_step(work, a, b, b_sums);
        if (tile.stages == 1)
            kd_barrier();
        kd_loader_store(a, lds, stage);
        kd_loader_store(b, lds, stage);
        kd_barrier(); /* on gfx906 and gfx908 it waits for all loads, so they start after it */
        if (--steps_left)
            kd_load_next_step(iterator, a, b);
        if (tile.blocked)
            kd_mma_scaled(tile, lds, stage, a.rounds_scales, acc);
        else
            kd_mma(tile, lds, stage, 0, tile.k / KD_MMA_K, acc);
        stage ^= (tile.stages - 1) * KD_STAGE_BYTES(tile.m, tile.n, tile.k, tile.blocked);
    } while (steps_left);
}

KD_INLINE void kd_tiled_gemm(const kd_gemm_grid_args *args, kd_tile tile, enum kd_format format,
                             kd_mainloop_fn *mainloop, KD_LOCAL char *lds) {
    const kd_gemm_work *work = &args->work;
    kd_tile_coord origin = kd_schedule_tile(tile, args->tiles_m, args->tiles_n, args->partials.splits);
    kd_k_iterator iterator = kd_k_iterator_of(tile, origin, work->k, args->split_length);
    kd_staged a_staged, b_staged;
    kd_loader a = kd_open_operand(work, tile, KD_GEMM_A, KD_FORMAT_i8, origin.m, &a_staged);
    kd_loader b = kd_open_operand(work, tile, KD_GEMM_B, format, origin.n, &b_staged);
    kd_accumulator acc;
    kd_clear_accumulator(tile, acc);
    int32_t chunk_sums[KD_MAX_PASSES] = {0};

    kd_pdl_sync();
    mainloop(work, &iterator, a, b, lds, acc, chunk_sums);
    if (!tile.blocked) {
        KD_EACH_ACC (i, j, tile)
            acc[i][j] >>= kd_unpack_shift(format);
    }

    KD_LOCAL int32_t *b_sums = (KD_LOCAL int32_t *)lds;
    if (!tile.blocked && kd_has_zero_point(work)) {
        kd_barrier();
        if (kd_lacks_b_sums(work))
            kd_loader_store_sums(b, chunk_sums, b_sums);
        else
            kd_stage_given_b_sums(work, tile, origin, b_sums);
        kd_barrier();
    }
    if (args->partials.data) {
        kd_store_partials(args, tile, origin, b_sums, acc);
        return;
    }
    if (!tile.blocked)
        kd_convert_accumulator(work, tile, origin.m, b_sums, acc);
    kd_store_tile(args, tile, origin, acc);
}

#define KD_TILED_KERNEL(format, dtype, bits, shift, mainloop, b_skips_lds, name, m, n, k, rows, columns,     \
                        stages, groups, blocked)                                                             \
    KD_KERNEL(gemm_i8_##name##_##format, KD_TILE_THREADS(m, n, rows, columns), KD_TILED_GROUPS(groups),      \
              kd_gemm_grid_args) {                                                                           \
        enum { THREADS = KD_TILE_THREADS(m, n, rows, columns), PASS_ROWS = THREADS * KD_CHUNK_BYTES / (k) }; \
        _Static_assert(THREADS >= (n), "a thread to each sum of b");                                         \
        _Static_assert((m) % PASS_ROWS == 0 && (n) % PASS_ROWS == 0,                                         \
                       "every thread must load as many chunks");                                             \
        _Static_assert((rows) <= KD_MAX_ROWS && (columns) <= 4 * KD_MAX_VECS &&                              \
                           ((m) + (n)) / PASS_ROWS <= KD_MAX_PASSES,                                         \
                       "a thread's arrays must hold its part");                                              \
        KD_SHARED char lds[(stages) * KD_STAGE_BYTES(m, (b_skips_lds) ? 0 : (n), k, blocked)]                \
            __attribute__((aligned(KD_BANK_BYTES)));                                                         \
        const int unit = kd_mma_unit((blocked) ? KD_MMA_K : (k));                                            \
        const kd_tile tile = {m, n, k, rows, (columns) / 4, unit, stages, blocked, b_skips_lds};             \
        kd_tiled_gemm(args, tile, KD_FORMAT_##format, mainloop, lds);                                        \
    }

/* A variant is a kernel for each format. */
#define KD_TILED(...) KD_FORMATS(KD_TILED_KERNEL, kd_mainloop, false, __VA_ARGS__)

#endif
