/* The int8 GEMM on mma.sync, with a multistage cp.async pipeline. One instruction spans exactly one block of
 * 32, so this is also the kernel for block scales. */
#include "gemm/gpu/epilogue.h"
#include "gemm/gpu/sm80/variants.h"
#include "tile/mma_sync.h"

enum { MAX_FRAGMENTS = 8, MAX_CHUNKS = 8, MAX_SCALES = 4 }; /* per warp along m or n; per thread and step */

/* Constant in each kernel. */
typedef struct variant {
    int m, n, k, stages, warps_m, warps_n, warps_k;
    bool blocked;
    enum kd_format format;
} variant;

/* Where a thread loads its part of a or b. Rows past the matrix repeat its last one. */
typedef struct source {
    KD_GLOBAL const char *chunks[MAX_CHUNKS]; /* of 16 bytes, in the first step */
    kd_scalars scales;
    KD_GLOBAL const char *scale_rows[MAX_SCALES];
    kd_scalar_bits scale_bits[MAX_SCALES]; /* on their way from one step to the next */
} source;

/* The tile's rows of a or of b. */
typedef struct tile_loader {
    int height, first_row; /* within a stage, where the rows of a follow those of b */
    int per_byte;
    uint32_t origin;
    source *from;
} tile_loader;

typedef struct accumulator {
    kd_i32x4 of[MAX_FRAGMENTS][MAX_FRAGMENTS]; /* by n, then m; the bits of floats for block scales */
} accumulator;

KD_INLINE int pitch(variant v) {
    return v.k + 16;
}

KD_INLINE KD_LOCAL char *stage_at(variant v, uint32_t stage) {
    return kd_dynamic_shared + stage * (v.m + v.n) * pitch(v);
}

KD_INLINE int scale_pitch(variant v) {
    return KD_MMA_SCALE_PITCH(v.m, v.n, v.k);
}

/* A step's scales, by block and then by row. */
KD_INLINE KD_LOCAL float *scales_at(variant v, uint32_t step) {
    return (KD_LOCAL float *)stage_at(v, v.stages) + step % 2 * scale_pitch(v) * v.k / KD_GEMM_BLOCK;
}

KD_INLINE uint32_t chunks_per_row(variant v, tile_loader s) {
    return v.k / s.per_byte / 16;
}

KD_INLINE int scales_per_thread(variant v, tile_loader s) {
    return (s.height * v.k / KD_GEMM_BLOCK + KD_MMA_THREADS - 1) / KD_MMA_THREADS;
}

KD_INLINE void open_loader(variant v, const kd_gemm_work *work, tile_loader s, enum kd_gemm_operand which,
                           enum kd_gemm_operand scales) {
    kd_matrix matrix = kd_batch_matrix(work, which);
    uint32_t last = (which == KD_GEMM_A ? work->m : work->n) - 1;
    KD_EACH (i, MAX_CHUNKS) {
        uint32_t row = kd_min_u32(s.origin + (i * KD_MMA_THREADS + kd_thread()) / chunks_per_row(v, s), last);
        s.from->chunks[i] =
            matrix.view.data + row * (matrix.row / s.per_byte) + kd_thread() % chunks_per_row(v, s) * 16;
    }
    s.from->scales = kd_scalars_of(work, scales);
    KD_EACH (i, MAX_SCALES) {
        uint32_t row =
            kd_min_u32(s.origin + (i * KD_MMA_THREADS + kd_thread()) / (v.k / KD_GEMM_BLOCK), last);
        s.from->scale_rows[i] = s.from->scales.data + row * s.from->scales.row_bytes;
    }
}

/* Starts copying a step's rows to their stage; or, if `only_prefetch`, to the L2. Past K come zeros. */
KD_INLINE void load_stage(variant v, const kd_gemm_work *work, tile_loader s, uint32_t step,
                          bool only_prefetch) {
    uint32_t chunks = chunks_per_row(v, s), column = kd_thread() % chunks * 16, at = step * chunks * 16;
    bool exists = at + column < (uint32_t)work->k / s.per_byte;
    uint32_t to = kd_address_of(stage_at(v, step % v.stages)) +
                  (s.first_row + kd_thread() / chunks) * pitch(v) + column;
    KD_UNROLL
    for (uint32_t i = 0; i * KD_MMA_THREADS < s.height * chunks; i++) {
        if (only_prefetch && exists && column % 128 == 0)
            kd_prefetch_l2(s.from->chunks[i] + at);
        if (!only_prefetch && i * KD_MMA_THREADS + kd_thread() < s.height * chunks)
            kd_cp_async(to + i * KD_MMA_THREADS / chunks * pitch(v), s.from->chunks[i] + at, exists);
    }
}

KD_INLINE uint32_t block_of_thread(variant v, uint32_t step) {
    return step * (v.k / KD_GEMM_BLOCK) + kd_thread() % (v.k / KD_GEMM_BLOCK);
}

KD_INLINE void load_scales(variant v, const kd_gemm_work *work, tile_loader s, uint32_t step) {
    int64_t offset =
        kd_min_u32(block_of_thread(v, step), work->k / KD_GEMM_BLOCK - 1) * s.from->scales.block_bytes;
    KD_GLOBAL const char *at[MAX_SCALES];
    KD_EACH (i, MAX_SCALES)
        at[i] = s.from->scale_rows[i] + offset;
    kd_load_scalars(s.from->scales, at, scales_per_thread(v, s), s.from->scale_bits);
}

/* A block past K gets scale 0, or an infinite last scale would turn its zeros into NaN. */
KD_INLINE void store_scales(variant v, const kd_gemm_work *work, tile_loader s, uint32_t step) {
    uint32_t blocks = v.k / KD_GEMM_BLOCK;
    bool exists = block_of_thread(v, step) < (uint32_t)work->k / KD_GEMM_BLOCK;
    KD_EACH (i, scales_per_thread(v, s)) {
        uint32_t row = (i * KD_MMA_THREADS + kd_thread()) / blocks;
        if (row < (uint32_t)s.height)
            scales_at(v, step)[kd_thread() % blocks * scale_pitch(v) + s.first_row + row] =
                exists ? kd_scalar_float(s.from->scales, &s.from->scale_bits[i]) : 0;
    }
}

/* Where this warp's part starts. */
typedef struct place {
    uint32_t m, n, k;
} place;

KD_INLINE void mma_step(variant v, place warp, uint32_t step, accumulator *acc) {
    KD_LOCAL const char *stage = stage_at(v, step % v.stages);
    int blocks = v.k / KD_GEMM_BLOCK / v.warps_k;
    KD_ROLLED
    for (int i = 0; i < blocks; i++) {
        uint32_t block = warp.k * blocks + i;
        KD_LOCAL const float *scales = scales_at(v, step) + block * scale_pitch(v);
        kd_i32x2 a[MAX_FRAGMENTS];
        kd_f32x2 a_scales[MAX_FRAGMENTS];
        KD_EACH (m, v.m / v.warps_m / 8) {
            a[m] = kd_sync_a_fragment(v.format, stage + (v.n + warp.m + 8 * m) * pitch(v), pitch(v), block);
            a_scales[m] = *(KD_LOCAL const kd_f32x2 *)&scales[v.n + warp.m + 8 * m + kd_lane() % 4 * 2];
        }
        KD_EACH (n, v.n / v.warps_n / 16) {
            kd_i32x4 b = kd_sync_b_fragment(v.format, stage + (warp.n + 16 * n) * pitch(v), pitch(v), block);
            uint32_t row = warp.n + 16 * n + kd_lane() / 4;
            kd_f32x2 b_scales = {scales[row], scales[row + 8]};
            KD_EACH (m, v.m / v.warps_m / 8)
                acc->of[n][m] =
                    !v.blocked ? kd_mma_sync(b, a[m], acc->of[n][m])
                               : kd_mma_sync_scaled(v.format, b, a[m], b_scales, a_scales[m], acc->of[n][m]);
        }
    }
}

KD_INLINE void mainloop(variant v, const kd_gemm_work *work, tile_loader a, tile_loader b, place warp,
                        accumulator *acc) {
    KD_EACH (step, v.stages - 1) {
        load_stage(v, work, b, step, false);
        load_stage(v, work, a, step, false);
        kd_cp_async_commit();
    }
    if (v.blocked) {
        load_scales(v, work, a, 0);
        load_scales(v, work, b, 0);
    }
    KD_ROLLED
    for (uint32_t step = 0; (int32_t)step * v.k < work->k; step++) {
        if (v.blocked) {
            store_scales(v, work, a, step);
            store_scales(v, work, b, step);
            load_scales(v, work, a, step + 1);
            load_scales(v, work, b, step + 1);
        }
        kd_cp_async_wait(v.stages - 2);
        kd_barrier();
        load_stage(v, work, b, step + v.stages - 1, false);
        load_stage(v, work, a, step + v.stages - 1, false);
        kd_cp_async_commit();
        mma_step(v, warp, step, acc);
    }
    kd_cp_async_wait(0);
    kd_barrier();
}

/* Accumulators go to the idle stages as rows of c. The warps along K are reduced in a fixed order. */
KD_INLINE void epilogue(variant v, const kd_gemm_grid_args *args, uint32_t top, uint32_t left, place warp,
                        const accumulator *acc) {
    const kd_gemm_work *work = &args->work;
    uint32_t width = v.n + 4, offset = kd_thread() % (v.n / 4) * 4;
    KD_LOCAL int32_t *rows = (KD_LOCAL int32_t *)kd_dynamic_shared;
    KD_LOCAL int32_t *corner =
        rows + (warp.k * v.m + warp.m + kd_lane() % 4 * 2) * width + warp.n + kd_lane() / 4;
    KD_EACH (i, v.n / v.warps_n / 16 * MAX_FRAGMENTS * 4) {
        int n = i / 4 / MAX_FRAGMENTS, m = i / 4 % MAX_FRAGMENTS;
        if (m < v.m / v.warps_m / 8)
            corner[(8 * m + i % 2) * width + 16 * n + i / 2 % 2 * 8] = acc->of[n][m][i % 4];
    }
    kd_epilogue out = kd_epilogue_of(args, v.blocked);
    kd_columns column = kd_columns_at(work, v.blocked, left + offset);
    kd_i32x4 b_sums = 0;
    KD_EACH (i, 4)
        if (!v.blocked && work->operand[KD_GEMM_B_SUM].view.data)
            b_sums[i] = kd_given_b_sum(work, column.n + i);
    kd_barrier();

    uint32_t height = column.n < out.n ? kd_min_u32(v.m, out.m - top) : 0;
    KD_ROLLED
    for (uint32_t row = kd_thread() / (v.n / 4); row < height; row += KD_MMA_THREADS / (v.n / 4)) {
        kd_i32x4 integers = 0;
        kd_f32x4 floats = 0;
        KD_EACH (k, v.warps_k) {
            kd_i32x4 part = *(KD_LOCAL const kd_i32x4 *)&rows[(k * v.m + row) * width + offset];
            integers += part;
            floats += (kd_f32x4)part;
        }
        float a_scale = v.blocked ? 1 : kd_scale_at(work, KD_GEMM_A_SCALE, top + row, 0);
        if (!v.blocked)
            floats =
                kd_correct_vec4(integers, kd_given_zero_point(work, top + row, 0), b_sums, kd_is_raw(out));
        kd_epilogue_vec4(out, top + row, column, floats, a_scale);
    }
}

KD_INLINE void gemm(variant v, const kd_gemm_grid_args *args) {
    const kd_gemm_work *work = &args->work;
    source a_source, b_source;
    tile_loader a = {v.m, v.n, 1, kd_group_x() % args->tiles_m * v.m, &a_source};
    tile_loader b = {v.n, 0, kd_weights_per_byte(v.format), kd_group_x() / args->tiles_m * v.n, &b_source};
    open_loader(v, work, a, KD_GEMM_A, KD_GEMM_A_SCALE);
    open_loader(v, work, b, KD_GEMM_B, KD_GEMM_B_SCALE);
    load_stage(v, work, b, 0, true); /* the L2 stays coherent with the previous kernel */
    kd_pdl_sync();

    place warp = {kd_wave() % v.warps_m * (v.m / v.warps_m),
                  kd_wave() / v.warps_m % v.warps_n * (v.n / v.warps_n), kd_wave() / v.warps_m / v.warps_n};
    accumulator acc = {0};
    mainloop(v, work, a, b, warp, &acc);
    epilogue(v, args, a.origin, b.origin, warp, &acc);
}

#define KERNEL(name, blocked, format, m, n, k, stages, warps_m, warps_n, warps_k)                         \
    KD_KERNEL(name, KD_MMA_THREADS, (m) * (n) > 4096 && (blocked) ? 1 : 2, kd_gemm_grid_args) {           \
        _Static_assert((m) / (warps_m) <= 8 * MAX_FRAGMENTS && (n) / (warps_n) <= 16 * MAX_FRAGMENTS &&   \
                           ((m) > (n) ? (m) : (n)) * (k) <= MAX_CHUNKS * KD_CHUNK_BYTES * KD_MMA_THREADS, \
                       "a thread's arrays must hold its part");                                           \
        gemm((variant){m, n, k, stages, warps_m, warps_n, warps_k, blocked, format}, args);               \
    }
#define BLOCKED_KERNEL(format, dtype, bits, shift, name, ...) \
    KERNEL(name##_blocks_##format, true, KD_FORMAT_##format, __VA_ARGS__)
#define KERNELS(name, summary, ...) \
    KERNEL(name##_rows_i8, false, KD_FORMAT_i8, __VA_ARGS__) KD_FORMATS(BLOCKED_KERNEL, name, __VA_ARGS__)
KD_MMA_VARIANTS(KERNELS) // NOLINT(bugprone-branch-clone): the larger side of a square tile
