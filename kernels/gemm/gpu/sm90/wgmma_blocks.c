/* The int8 GEMM with block scales on sm_90. Each block's product gets registers of its own, from which it is
 * scaled into fp32 sums. The helpers bring the scales, a window of 32 blocks to a tray. */
#include "gemm/gpu/sm90/epilogue.h"

enum {
    WINDOW_STEPS = KD_WGMMA_WINDOW / KD_WGMMA_BLOCKS,
    TALLEST = 64,
    MOST_PER_HELPER = 2 * KD_WGMMA_ROWS / HELPER_WARPS + 1
};
_Static_assert(KD_WGMMA_WINDOW == KD_WAVE, "a lane fetches one block of each of its rows");

typedef float scale_row[KD_WGMMA_SCALE_PITCH];

/* The rows of a follow those of b. */
KD_INLINE KD_LOCAL scale_row *window_at(variant v, const kd_wgmma_args *args, uint32_t window) {
    return (KD_LOCAL scale_row *)trays(v, args) + window % KD_WGMMA_TRAYS * (v.m + v.n);
}

KD_INLINE int rows_per_helper(int height) {
    return (height + HELPER_WARPS - 1) / HELPER_WARPS;
}

KD_INLINE void load_column(KD_GLOBAL const char *at, int64_t step, int bytes, int count, int32_t left,
                           kd_term_bits *bits) {
    KD_UNROLL
    for (int i = 0; i < count; i++, at = kd_opaque_address(at + step))
        if (i * HELPER_WARPS < left)
            bits[i].slot[0] = bytes == 4 ? *(KD_GLOBAL const uint32_t *)at : *(KD_GLOBAL const uint16_t *)at;
}

/* As kd_load_terms, but walking one pointer: so many addresses would not fit the registers. */
KD_INLINE void load_scales(kd_terms terms, uint32_t top, int height, uint32_t rows, uint32_t block,
                           kd_term_bits *bits) {
    uint32_t first = top + helper_thread() / KD_WAVE;
    int32_t left = kd_min_u32(rows, top + height) - first;
    KD_GLOBAL const char *at = terms.data + block * terms.block_bytes + first * terms.row_bytes;
    KD_EACH (i, rows_per_helper(height))
        bits[i].slot[0] = terms.absent;
    if (terms.bytes == 4)
        load_column(at, HELPER_WARPS * terms.row_bytes, 4, rows_per_helper(height), left, bits);
    else if (terms.bytes == 2)
        load_column(at, HELPER_WARPS * terms.row_bytes, 2, rows_per_helper(height), left, bits);
}

/* A block past K gets scale 0, or an infinite last scale would turn its zeros into NaN. */
KD_INLINE void store_scales(kd_terms terms, KD_LOCAL scale_row *to, int height, bool exists,
                            const kd_term_bits *bits) {
    KD_EACH (i, rows_per_helper(height)) {
        uint32_t row = helper_thread() / KD_WAVE + i * HELPER_WARPS;
        if (row < (uint32_t)height)
            to[row][kd_lane()] = exists ? kd_float_term(terms, &bits[i]) : 0;
    }
}

KD_INLINE void help(variant v, const kd_wgmma_args *args, share mine, tile origin) {
    const kd_gemm_work *work = &args->grid.work;
    kd_terms a = kd_terms_of(work, KD_GEMM_A_SCALE), b = kd_terms_of(work, KD_GEMM_B_SCALE);
    uint32_t blocks = work->k / KD_GEMM_BLOCK;
    KD_ROLLED
    for (int32_t window = 0; window * WINDOW_STEPS < mine.steps; window++) {
        uint32_t block = mine.first_step * KD_WGMMA_BLOCKS + window * KD_WGMMA_WINDOW + kd_lane();
        uint32_t tray = args->stages + window % KD_WGMMA_TRAYS;
        kd_term_bits a_bits[MOST_PER_HELPER], b_bits[MOST_PER_HELPER];
        load_scales(b, origin.n, v.n, work->n, kd_min_u32(block, blocks - 1), b_bits);
        load_scales(a, origin.m, v.m, work->m, kd_min_u32(block, blocks - 1), a_bits);
        kd_mbarrier_wait(empty_barrier(args, tray), (window / KD_WGMMA_TRAYS + 1) % 2);
        store_scales(b, window_at(v, args, window), v.n, block < blocks, b_bits);
        store_scales(a, window_at(v, args, window) + v.n, v.m, block < blocks, a_bits);
        kd_mbarrier_arrive_here(full_barrier(args, tray));
    }
    fetch_terms(v, args, origin);
    helpers_finish(v);
}

/* Adds two neighbouring blocks, whose scales are in column `block` of the window. */
KD_INLINE void add_blocks(variant v, KD_LOCAL const scale_row *window, uint32_t block,
                          int32_t products[2][TALLEST / 2], float *sums) {
    KD_LOCAL const scale_row *b_rows = window + kd_wave() * 16 + kd_lane() / 4,
                             *a_rows = window + v.n + kd_lane() % 4 * 2;
    kd_f32x2 b[2] = {*(KD_LOCAL const kd_f32x2 *)&b_rows[0][block],
                     *(KD_LOCAL const kd_f32x2 *)&b_rows[8][block]};
    KD_EACH (i, v.m / 2) {
        kd_f32x2 a = *(KD_LOCAL const kd_f32x2 *)&a_rows[i / 4 * 8 + i % 2][block];
        sums[i] = __builtin_fmaf((float)products[0][i] * a.x, b[i / 2 % 2].x, sums[i]);
        sums[i] = __builtin_fmaf((float)products[1][i] * a.y, b[i / 2 % 2].y, sums[i]);
    }
}

KD_INLINE void multiply(variant v, const kd_wgmma_args *args, share mine, tile origin, uint32_t group) {
    int at_once = v.m > 32 ? 2 : KD_WGMMA_BLOCKS; /* as registers allow */
    int32_t products[KD_WGMMA_BLOCKS][TALLEST / 2] = {0};
    float sums[TALLEST / 2] = {0};
    ring at = {0, 0};
    KD_ROLLED
    for (uint32_t step = 0; step < (uint32_t)mine.steps; step++, advance(args, &at)) {
        uint32_t window = step / WINDOW_STEPS, tray = args->stages + window % KD_WGMMA_TRAYS;
        if (step % WINDOW_STEPS == 0)
            kd_mbarrier_wait(full_barrier(args, tray), window / KD_WGMMA_TRAYS % 2);
        kd_mbarrier_wait(full_barrier(args, at.stage), at.parity);
        KD_UNROLL
        for (int first = 0; first < KD_WGMMA_BLOCKS; first += at_once) {
            kd_wgmma_begin();
            KD_EACH (i, at_once)
                multiply_block(v, group, at.stage, first + i, products[i], false);
            kd_wgmma_commit();
            kd_wgmma_wait(0);
            if (first + at_once == KD_WGMMA_BLOCKS)
                release(args, mine, at.stage);
            KD_EACH (i, at_once)
                kd_wgmma_settle(products[i], v.m / 2);
            KD_UNROLL
            for (int i = 0; i < at_once; i += 2)
                add_blocks(v, window_at(v, args, window), step % WINDOW_STEPS * KD_WGMMA_BLOCKS + first + i,
                           products + i, sums);
        }
        if (step % WINDOW_STEPS == WINDOW_STEPS - 1)
            kd_mbarrier_arrive_here(empty_barrier(args, tray));
    }
    write_last(v, args, mine, origin, (const int32_t *)sums);
}

KD_INLINE void gemm(variant v, const kd_wgmma_args *args, uint64_t maps) {
    share mine = share_of(args);
    tile origin = tile_of(v, args, mine, mine.first_unit);
    uint32_t group = begin(v, args, mine, maps);
    if (group < (uint32_t)v.groups)
        multiply(v, args, mine, origin, group);
    else if (is_producer(v))
        produce(v, args, mine, maps);
    else if (helper_thread() < HELPERS)
        help(v, args, mine, origin);
}

#define DEFINE(m, groups) KD_WGMMA_KERNEL(wgmma_blocks_##m##_##groups, gemm, m, groups, true)
KD_WGMMA_BLOCK_DECODE_TILES(DEFINE)
KD_WGMMA_BLOCK_PREFILL_TILES(DEFINE)
