/* The int8 GEMM with block scales on sm_90. Each block's MMA gets registers of its own, from which it is
 * scaled into an fp32 accumulator. The epilogue warps load the scales, a window of 32 blocks to a buffer. */
#include "gemm/gpu/sm90/epilogue.h"

enum {
    WINDOW_STEPS = KD_WGMMA_WINDOW / KD_WGMMA_BLOCKS,
    TALLEST = 64,
    MOST_PER_WARP = 2 * KD_WGMMA_ROWS / EPILOGUE_WARPS + 1
};
_Static_assert(KD_WGMMA_WINDOW == KD_WAVE, "a lane loads one block of each of its rows");

typedef float scale_row[KD_WGMMA_SCALE_PITCH];

/* The rows of a follow those of b. */
KD_INLINE KD_LOCAL scale_row *window_at(variant v, const kd_wgmma_args *args, uint32_t window) {
    return (KD_LOCAL scale_row *)buffers(v, args) + window % KD_WGMMA_BUFFERS * (v.m + v.n);
}

KD_INLINE int rows_per_warp(int height) {
    return (height + EPILOGUE_WARPS - 1) / EPILOGUE_WARPS;
}

KD_INLINE void load_column(KD_GLOBAL const char *at, int64_t step, int bytes, int count, int32_t left,
                           kd_scalar_bits *bits) {
    KD_UNROLL
    for (int i = 0; i < count; i++, at = kd_opaque_address(at + step))
        if (i * EPILOGUE_WARPS < left)
            bits[i].slot[0] = bytes == 4 ? *(KD_GLOBAL const uint32_t *)at : *(KD_GLOBAL const uint16_t *)at;
}

/* As kd_load_scalars, but walking one pointer: so many addresses would not fit the registers. */
KD_INLINE void load_scales(kd_scalars scales, uint32_t top, int height, uint32_t rows, uint32_t block,
                           kd_scalar_bits *bits) {
    uint32_t first = top + epilogue_thread() / KD_WAVE;
    int32_t left = kd_min_u32(rows, top + height) - first;
    KD_GLOBAL const char *at = scales.data + block * scales.block_bytes + first * scales.row_bytes;
    KD_EACH (i, rows_per_warp(height))
        bits[i].slot[0] = scales.absent;
    if (scales.bytes == 4)
        load_column(at, EPILOGUE_WARPS * scales.row_bytes, 4, rows_per_warp(height), left, bits);
    else if (scales.bytes == 2)
        load_column(at, EPILOGUE_WARPS * scales.row_bytes, 2, rows_per_warp(height), left, bits);
}

/* A block past K gets scale 0, or an infinite last scale would turn its zeros into NaN. */
KD_INLINE void store_scales(kd_scalars scales, KD_LOCAL scale_row *to, int height, bool exists,
                            const kd_scalar_bits *bits) {
    KD_EACH (i, rows_per_warp(height)) {
        uint32_t row = epilogue_thread() / KD_WAVE + i * EPILOGUE_WARPS;
        if (row < (uint32_t)height)
            to[row][kd_lane()] = exists ? kd_scalar_float(scales, &bits[i]) : 0;
    }
}

KD_INLINE void run_scale_loaders(variant v, const kd_wgmma_args *args, assignment mine, tile origin) {
    const kd_gemm_work *work = &args->grid.work;
    kd_scalars a = kd_scalars_of(work, KD_GEMM_A_SCALE), b = kd_scalars_of(work, KD_GEMM_B_SCALE);
    uint32_t blocks = work->k / KD_GEMM_BLOCK;
    KD_ROLLED
    for (int32_t window = 0; window * WINDOW_STEPS < mine.steps; window++) {
        uint32_t block = mine.first_step * KD_WGMMA_BLOCKS + window * KD_WGMMA_WINDOW + kd_lane();
        uint32_t buffer = args->stages + window % KD_WGMMA_BUFFERS;
        kd_scalar_bits a_bits[MOST_PER_WARP], b_bits[MOST_PER_WARP];
        load_scales(b, origin.n, v.n, work->n, kd_min_u32(block, blocks - 1), b_bits);
        load_scales(a, origin.m, v.m, work->m, kd_min_u32(block, blocks - 1), a_bits);
        kd_mbarrier_wait(kd_empty_barrier(args->barriers_at, buffer), (window / KD_WGMMA_BUFFERS + 1) % 2);
        store_scales(b, window_at(v, args, window), v.n, block < blocks, b_bits);
        store_scales(a, window_at(v, args, window) + v.n, v.m, block < blocks, a_bits);
        kd_mbarrier_arrive(kd_full_barrier(args->barriers_at, buffer));
    }
    stage_operands(v, args, load_operands(v, work, origin));
    signal_operands_staged(v);
}

/* Adds two neighbouring blocks, whose scales are in column `block` of the window. */
KD_INLINE void add_blocks(variant v, KD_LOCAL const scale_row *window, uint32_t block,
                          int32_t products[2][TALLEST / 2], float *acc) {
    KD_LOCAL const scale_row *b_rows = window + kd_wave() * 16 + kd_lane() / 4,
                             *a_rows = window + v.n + kd_lane() % 4 * 2;
    kd_f32x2 b[2] = {*(KD_LOCAL const kd_f32x2 *)&b_rows[0][block],
                     *(KD_LOCAL const kd_f32x2 *)&b_rows[8][block]};
    KD_EACH (i, v.m / 2) {
        kd_f32x2 a = *(KD_LOCAL const kd_f32x2 *)&a_rows[i / 4 * 8 + i % 2][block];
        acc[i] = __builtin_fmaf((float)products[0][i] * a.x, b[i / 2 % 2].x, acc[i]);
        acc[i] = __builtin_fmaf((float)products[1][i] * a.y, b[i / 2 % 2].y, acc[i]);
    }
}

/* The mainloop. */
KD_INLINE void consume(variant v, const kd_wgmma_args *args, assignment mine, tile origin,
                       uint32_t warpgroup) {
    int at_once = v.m > 32 ? 2 : KD_WGMMA_BLOCKS; /* as registers allow */
    int32_t products[KD_WGMMA_BLOCKS][TALLEST / 2] = {0};
    float acc[TALLEST / 2] = {0};
    kd_pipeline_state at = {0, 0};
    KD_ROLLED
    for (uint32_t step = 0; step < (uint32_t)mine.steps; step++, kd_pipeline_advance(&at, args->stages)) {
        uint32_t window = step / WINDOW_STEPS, buffer = args->stages + window % KD_WGMMA_BUFFERS;
        if (step % WINDOW_STEPS == 0)
            kd_mbarrier_wait(kd_full_barrier(args->barriers_at, buffer), window / KD_WGMMA_BUFFERS % 2);
        kd_mbarrier_wait(kd_full_barrier(args->barriers_at, at.stage), at.phase);
        KD_UNROLL
        for (int first = 0; first < KD_WGMMA_BLOCKS; first += at_once) {
            kd_wgmma_fence();
            KD_EACH (i, at_once)
                mma_block(v, warpgroup, at.stage, first + i, products[i], false);
            kd_wgmma_commit();
            kd_wgmma_wait(0);
            if (first + at_once == KD_WGMMA_BLOCKS)
                release_stage(args, mine, at.stage);
            KD_EACH (i, at_once)
                kd_wgmma_fence_accumulator(products[i], v.m / 2);
            KD_UNROLL
            for (int i = 0; i < at_once; i += 2)
                add_blocks(v, window_at(v, args, window), step % WINDOW_STEPS * KD_WGMMA_BLOCKS + first + i,
                           products + i, acc);
        }
        if (step % WINDOW_STEPS == WINDOW_STEPS - 1)
            kd_mbarrier_arrive(kd_empty_barrier(args->barriers_at, buffer));
    }
    write_last_tile(v, args, mine, origin, (const int32_t *)acc);
    leave_cluster(args);
}

KD_INLINE void gemm(variant v, const kd_wgmma_args *args, uint64_t in_place) {
    assignment mine = assignment_of(args);
    tile origin = tile_of(v, args, mine, mine.cluster);
    uint32_t warpgroup = prologue(v, args, mine, in_place);
    if (warpgroup < (uint32_t)v.consumers)
        consume(v, args, mine, origin, warpgroup);
    else if (is_producer(v))
        produce(v, args, mine, in_place);
    else if (epilogue_thread() < EPILOGUE_THREADS)
        run_scale_loaders(v, args, mine, origin);
}

#define DEFINE(m, consumers)                                      \
    _Static_assert((m) <= TALLEST, "the registers hold no more"); \
    KD_WGMMA_KERNEL(wgmma_blocks_##m##_##consumers, gemm, m, consumers, true)
KD_WGMMA_BLOCK_DECODE_TILES(DEFINE)
KD_WGMMA_BLOCK_PREFILL_TILES(DEFINE)
