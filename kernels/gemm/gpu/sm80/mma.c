/* The int8 GEMM on the tensor cores of sm_80 and later, fed by asynchronous copies. One instruction spans
 * exactly one block of 32, so this is also the kernel for block scales. */
#include "arch/nvidia_matrix.h"
#include "gemm/gpu/epilogue.h"
#include "gemm/gpu/sm90/variants.h"

enum { MOST_TILES = 4, MOST_PIECES = 4, MOST_SCALES = 2 }; /* per warp along m or n; per thread and step */

/* Constant in each kernel. */
typedef struct variant {
    int m, n, k, warps_m, warps_n, warps_k, stages;
    enum kd_mma_form form;
} variant;

/* Where a thread fetches its part of a or b. Rows past the matrix repeat its last one. */
typedef struct source {
    KD_GLOBAL const char *pieces[MOST_PIECES]; /* of 16 bytes, in the first step */
    kd_terms scales;
    KD_GLOBAL const char *scale_rows[MOST_SCALES];
    kd_term_bits scale_bits[MOST_SCALES]; /* on their way from one step to the next */
} source;

/* The tile's rows of a or of b. */
typedef struct side {
    int height, first_row; /* within a stage, where the rows of a follow those of b */
    int per_byte;
    uint32_t origin;
    source *from;
} side;

typedef struct tile_sums {
    kd_i32x4 of[MOST_TILES][MOST_TILES]; /* by n, then m; the bits of floats for block scales */
} tile_sums;

KD_INLINE int pitch(variant v) {
    return v.k + 16;
}

KD_INLINE KD_LOCAL char *stage_at(variant v, uint32_t stage) {
    return kd_tile_memory + stage * (v.m + v.n) * pitch(v);
}

KD_INLINE int scale_pitch(variant v) {
    return KD_MMA_SCALE_PITCH(v.m, v.n, v.k);
}

/* A step's scales, by block and then by row. */
KD_INLINE KD_LOCAL float *scales_at(variant v, uint32_t step) {
    return (KD_LOCAL float *)stage_at(v, v.stages) + step % 2 * scale_pitch(v) * v.k / KD_GEMM_BLOCK;
}

KD_INLINE uint32_t pieces_per_row(variant v, side s) {
    return v.k / s.per_byte / 16;
}

KD_INLINE int scales_per_thread(variant v, side s) {
    return (s.height * v.k / KD_GEMM_BLOCK + KD_MMA_THREADS - 1) / KD_MMA_THREADS;
}

KD_INLINE void aim(variant v, const kd_gemm_work *work, side s, enum kd_gemm_operand which,
                   enum kd_gemm_operand scales) {
    kd_matrix matrix = kd_operand(work, which);
    uint32_t last = (which == KD_GEMM_A ? work->m : work->n) - 1;
    KD_EACH (i, MOST_PIECES) {
        uint32_t row = kd_min_u32(s.origin + (i * KD_MMA_THREADS + kd_thread()) / pieces_per_row(v, s), last);
        s.from->pieces[i] =
            matrix.view.data + row * (matrix.row / s.per_byte) + kd_thread() % pieces_per_row(v, s) * 16;
    }
    s.from->scales = kd_terms_of(work, scales);
    KD_EACH (i, MOST_SCALES) {
        uint32_t row =
            kd_min_u32(s.origin + (i * KD_MMA_THREADS + kd_thread()) / (v.k / KD_GEMM_BLOCK), last);
        s.from->scale_rows[i] = s.from->scales.data + row * s.from->scales.row_bytes;
    }
}

/* Starts copying a step's rows to their stage; or, if `only_prefetch`, to the L2. Past K come zeros. */
KD_INLINE void fetch(variant v, const kd_gemm_work *work, side s, uint32_t step, bool only_prefetch) {
    uint32_t pieces = pieces_per_row(v, s), column = kd_thread() % pieces * 16, at = step * pieces * 16;
    bool exists = at + column < (uint32_t)work->k / s.per_byte;
    uint32_t to = kd_address_of(stage_at(v, step % v.stages)) +
                  (s.first_row + kd_thread() / pieces) * pitch(v) + column;
    KD_UNROLL
    for (uint32_t i = 0; i * KD_MMA_THREADS < s.height * pieces; i++) {
        if (only_prefetch && exists && column % 128 == 0)
            kd_prefetch_l2(s.from->pieces[i] + at);
        if (!only_prefetch && i * KD_MMA_THREADS + kd_thread() < s.height * pieces)
            kd_async_copy(to + i * KD_MMA_THREADS / pieces * pitch(v), s.from->pieces[i] + at, exists);
    }
}

KD_INLINE uint32_t block_of_thread(variant v, uint32_t step) {
    return step * (v.k / KD_GEMM_BLOCK) + kd_thread() % (v.k / KD_GEMM_BLOCK);
}

KD_INLINE void load_scales(variant v, const kd_gemm_work *work, side s, uint32_t step) {
    int64_t offset =
        kd_min_u32(block_of_thread(v, step), work->k / KD_GEMM_BLOCK - 1) * s.from->scales.block_bytes;
    KD_GLOBAL const char *at[MOST_SCALES];
    KD_EACH (i, MOST_SCALES)
        at[i] = s.from->scale_rows[i] + offset;
    kd_load_terms(s.from->scales, at, scales_per_thread(v, s), s.from->scale_bits);
}

/* A block past K gets scale 0, or an infinite last scale would turn its zeros into NaN. */
KD_INLINE void store_scales(variant v, const kd_gemm_work *work, side s, uint32_t step) {
    uint32_t blocks = v.k / KD_GEMM_BLOCK;
    bool exists = block_of_thread(v, step) < (uint32_t)work->k / KD_GEMM_BLOCK;
    KD_EACH (i, scales_per_thread(v, s)) {
        uint32_t row = (i * KD_MMA_THREADS + kd_thread()) / blocks;
        if (row < (uint32_t)s.height)
            scales_at(v, step)[kd_thread() % blocks * scale_pitch(v) + s.first_row + row] =
                exists ? kd_float_term(s.from->scales, &s.from->scale_bits[i]) : 0;
    }
}

/* 16 rows of one block of b. Nibbles become the high halves of bytes, even elements first. */
KD_INLINE kd_i32x4 b_fragment(variant v, KD_LOCAL const char *rows, uint32_t block) {
    uint32_t row = kd_address_of(rows) + kd_lane() % 16 * pitch(v);
    if (v.form != KD_MMA_BLOCKS_I4)
        return kd_load_matrices_4(row + block * KD_GEMM_BLOCK + kd_lane() / 16 * 16);
    kd_i32x2 nibbles = kd_load_matrices_2(row + block * KD_GEMM_BLOCK / 2);
    return (kd_i32x4){(uint32_t)nibbles.x << 4, (uint32_t)nibbles.y << 4, nibbles.x, nibbles.y} &
           (int32_t)0xf0f0f0f0;
}

/* 8 rows of one block of a, in the order of b_fragment. */
KD_INLINE kd_i32x2 a_fragment(variant v, KD_LOCAL const char *rows, uint32_t block) {
    rows += block * KD_GEMM_BLOCK;
    if (v.form != KD_MMA_BLOCKS_I4)
        return kd_load_matrices_2(kd_address_of(rows) + kd_lane() % 8 * pitch(v) + kd_lane() / 8 % 2 * 16);
    kd_i32x2 bytes = *(KD_LOCAL const kd_i32x2 *)(rows + kd_lane() / 4 * pitch(v) + kd_lane() % 4 * 8);
    return (kd_i32x2){kd_permute_bytes(bytes.x, bytes.y, 0x6420), kd_permute_bytes(bytes.x, bytes.y, 0x7531)};
}

/* Summing onto the bits of a float whose last place is 1 (1/16 for nibbles) turns conversion into a
 * subtraction. */
KD_INLINE kd_i32x4 add_block(variant v, kd_i32x4 b, kd_i32x2 a, kd_f32x2 b_scales, kd_f32x2 a_scales,
                             kd_i32x4 so_far) {
    float base = v.form == KD_MMA_BLOCKS_I4 ? 0x1.8p19f : 0x1.8p23f;
    kd_f32x4 block = __builtin_bit_cast(kd_f32x4, kd_mma(b, a, (int32_t)kd_bits_of(base))) - base;
    return __builtin_bit_cast(kd_i32x4, __builtin_elementwise_fma(block * a_scales.xyxy, b_scales.xxyy,
                                                                  __builtin_bit_cast(kd_f32x4, so_far)));
}

/* Where this warp's part starts. */
typedef struct place {
    uint32_t m, n, k;
} place;

KD_INLINE void multiply_step(variant v, place warp, uint32_t step, tile_sums *sums) {
    KD_LOCAL const char *stage = stage_at(v, step % v.stages);
    int blocks = v.k / KD_GEMM_BLOCK / v.warps_k;
    KD_ROLLED
    for (int i = 0; i < blocks; i++) {
        uint32_t block = warp.k * blocks + i;
        KD_LOCAL const float *scales = scales_at(v, step) + block * scale_pitch(v);
        kd_i32x2 a[MOST_TILES];
        kd_f32x2 a_scales[MOST_TILES];
        KD_EACH (m, v.m / v.warps_m / 8) {
            a[m] = a_fragment(v, stage + (v.n + warp.m + 8 * m) * pitch(v), block);
            a_scales[m] = *(KD_LOCAL const kd_f32x2 *)&scales[v.n + warp.m + 8 * m + kd_lane() % 4 * 2];
        }
        KD_EACH (n, v.n / v.warps_n / 16) {
            kd_i32x4 b = b_fragment(v, stage + (warp.n + 16 * n) * pitch(v), block);
            uint32_t row = warp.n + 16 * n + kd_lane() / 4;
            kd_f32x2 b_scales = {scales[row], scales[row + 8]};
            KD_EACH (m, v.m / v.warps_m / 8)
                sums->of[n][m] = v.form == KD_MMA_ROW_SCALES
                                     ? kd_mma(b, a[m], sums->of[n][m])
                                     : add_block(v, b, a[m], b_scales, a_scales[m], sums->of[n][m]);
        }
    }
}

KD_INLINE void multiply_tile(variant v, const kd_gemm_work *work, side a, side b, place warp,
                             tile_sums *sums) {
    bool blocked = v.form != KD_MMA_ROW_SCALES;
    KD_EACH (step, v.stages - 1) {
        fetch(v, work, b, step, false);
        fetch(v, work, a, step, false);
        kd_async_commit();
    }
    if (blocked) {
        load_scales(v, work, a, 0);
        load_scales(v, work, b, 0);
    }
    KD_ROLLED
    for (uint32_t step = 0; (int32_t)step * v.k < work->k; step++) {
        if (blocked) {
            store_scales(v, work, a, step);
            store_scales(v, work, b, step);
            load_scales(v, work, a, step + 1);
            load_scales(v, work, b, step + 1);
        }
        kd_async_wait(v.stages - 2);
        kd_barrier();
        fetch(v, work, b, step + v.stages - 1, false);
        fetch(v, work, a, step + v.stages - 1, false);
        kd_async_commit();
        multiply_step(v, warp, step, sums);
    }
    kd_async_wait(0);
    kd_barrier();
}

/* Each share of K lays its sums out as rows of c, in the idle stages; they are added in a fixed order. */
KD_INLINE void write_tile(variant v, const kd_gemm_grid_args *args, uint32_t top, uint32_t left, place warp,
                          const tile_sums *sums) {
    const kd_gemm_work *work = &args->work;
    bool blocked = v.form != KD_MMA_ROW_SCALES;
    uint32_t width = v.n + 4, offset = kd_thread() % (v.n / 4) * 4;
    KD_LOCAL int32_t *rows = (KD_LOCAL int32_t *)kd_tile_memory;
    KD_LOCAL int32_t *corner =
        rows + (warp.k * v.m + warp.m + kd_lane() % 4 * 2) * width + warp.n + kd_lane() / 4;
    KD_EACH (i, v.n / v.warps_n / 16 * MOST_TILES * 4) {
        int n = i / 4 / MOST_TILES, m = i / 4 % MOST_TILES;
        if (m < v.m / v.warps_m / 8)
            corner[(8 * m + i % 2) * width + 16 * n + i / 2 % 2 * 8] = sums->of[n][m][i % 4];
    }
    kd_output out = kd_output_of(args, blocked);
    kd_column column = kd_column_at(work, blocked, left + offset);
    kd_i32x4 b_sums = 0;
    KD_EACH (i, 4)
        if (!blocked && work->operand[KD_GEMM_B_SUM].view.data)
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
        float a_scale = blocked ? 1 : kd_term(work, KD_GEMM_A_SCALE, top + row, 0, 1);
        if (!blocked)
            floats =
                kd_correct_quad(integers, kd_given_zero_point(work, top + row, 0), b_sums, kd_is_raw(out));
        kd_finish_quad(out, top + row, column, floats, a_scale);
    }
}

KD_INLINE void gemm(variant v, const kd_gemm_grid_args *args) {
    const kd_gemm_work *work = &args->work;
    source a_source, b_source;
    side a = {v.m, v.n, 1, kd_group_x() % args->tiles_m * v.m, &a_source};
    side b = {v.n, 0, v.form == KD_MMA_BLOCKS_I4 ? 2 : 1, kd_group_x() / args->tiles_m * v.n, &b_source};
    aim(v, work, a, KD_GEMM_A, KD_GEMM_A_SCALE);
    aim(v, work, b, KD_GEMM_B, KD_GEMM_B_SCALE);
    fetch(v, work, b, 0, true); /* the L2 stays coherent with the previous kernel */
    kd_pdl_sync();

    place warp = {kd_wave() % v.warps_m * (v.m / v.warps_m),
                  kd_wave() / v.warps_m % v.warps_n * (v.n / v.warps_n), kd_wave() / v.warps_m / v.warps_n};
    tile_sums sums = {0};
    multiply_tile(v, work, a, b, warp, &sums);
    write_tile(v, args, a.origin, b.origin, warp, &sums);
}

#define DEFINE_FORM(name, form, m, n, ...)                                                   \
    KD_KERNEL(name, KD_MMA_THREADS, (m) * (n) > 4096 && (form) != KD_MMA_ROW_SCALES ? 1 : 2, \
              kd_gemm_grid_args) {                                                           \
        gemm((variant){m, n, __VA_ARGS__, form}, args);                                      \
    }
#define DEFINE(name, m, n, k, warps_m, warps_n, warps_k, stages, summary)                   \
    DEFINE_FORM(name##_rows, KD_MMA_ROW_SCALES, m, n, k, warps_m, warps_n, warps_k, stages) \
    DEFINE_FORM(name##_blocks, KD_MMA_BLOCKS, m, n, k, warps_m, warps_n, warps_k, stages)   \
    DEFINE_FORM(name##_blocks_i4, KD_MMA_BLOCKS_I4, m, n, k, warps_m, warps_n, warps_k, stages)
KD_MMA_VARIANTS(DEFINE)
