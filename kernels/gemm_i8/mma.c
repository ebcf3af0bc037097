/* The int8 GEMM on the tensor cores of sm_80 and later, fed by asynchronous copies. One instruction spans
 * exactly one block of 32, so this is also the kernel for block scales. */
#include "gemm_i8/mma_epilogue.h"
#include "gemm_i8/mma_variants.h"

enum { MOST_TILES = 4, MOST_SCALES = 2 }; /* per warp along m or n; per thread, stage and matrix */

/* Constant in each kernel. */
typedef struct variant {
    int m, n, k, warps_m, warps_n, warps_k, stages;
    enum kd_mma_form form;
} variant;

/* The part of a or b that this workgroup reads. */
typedef struct side {
    enum kd_gemm_operand matrix, scale;
    int height, first_row; /* within a stage, where the rows of a follow those of b */
    int per_byte;
    int64_t origin, rows; /* the tile's first row, and how many are left from there */
    KD_GLOBAL const char *data;
    int64_t scale_at;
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

/* A step's scales, by block and then by row. */
KD_INLINE KD_LOCAL float *scales_at(variant v, uint32_t step) {
    return (KD_LOCAL float *)stage_at(v, v.stages) + step % 2 * (v.m + v.n) * v.k / KD_GEMM_BLOCK;
}

KD_INLINE side side_of(const kd_gemm_work *work, side s, int64_t all_rows) {
    s.rows = all_rows - s.origin;
    s.data =
        work->operand[s.matrix].view.data + kd_row_at(work, s.matrix, kd_group_y(), s.origin) / s.per_byte;
    s.scale_at = kd_row_at(work, s.scale, kd_group_y(), s.origin);
    return s;
}

/* Starts copying a step's rows to their stage; or, if `only_prefetch`, to the L2. */
KD_INLINE void fetch(variant v, const kd_gemm_work *work, const side *s, uint32_t step, bool only_prefetch) {
    uint32_t pieces = v.k / s->per_byte / 16, at = step * (v.k / s->per_byte) + kd_thread() % pieces * 16;
    int32_t left = work->k / s->per_byte - (int32_t)at;
    KD_UNROLL
    for (int top = 0; top < s->height; top += KD_MMA_THREADS / pieces) {
        uint32_t row = top + kd_thread() / pieces, bytes = left <= 0 || row >= s->rows ? 0
                                                           : left < 16                 ? left
                                                                                       : 16;
        KD_GLOBAL const char *from =
            s->data + (bytes ? row * (work->operand[s->matrix].row / s->per_byte) + at : 0);
        if (only_prefetch && bytes && at % 128 == 0)
            kd_prefetch_line(from);
        if (!only_prefetch && row < (uint32_t)s->height)
            kd_async_copy(kd_address_of(stage_at(v, step % v.stages)) + (s->first_row + row) * pitch(v) +
                              kd_thread() % pieces * 16,
                          from, bytes);
    }
}

/* The address of this thread's i-th scale of a step, or NULL if there is none. */
KD_INLINE KD_GLOBAL const char *scale_address(variant v, const kd_gemm_work *work, const side *s,
                                              uint32_t step, int i) {
    const kd_matrix *scale = &work->operand[s->scale];
    uint32_t blocks = v.k / KD_GEMM_BLOCK, index = i * KD_MMA_THREADS + kd_thread();
    uint32_t row = index / blocks, block = step * blocks + index % blocks;
    if (!scale->view.data || row >= (uint32_t)s->height || row >= s->rows ||
        block * KD_GEMM_BLOCK >= (uint32_t)work->k)
        return 0;
    return scale->view.data +
           (s->scale_at + row * scale->row + block * scale->col) * scale->view.element_bytes;
}

/* Scales travel unconverted, so that nothing waits for them until the step after. */
KD_INLINE void load_scales(variant v, const kd_gemm_work *work, const side *s, uint32_t step, uint32_t *raw) {
    kd_view view = work->operand[s->scale].view;
    KD_UNROLL
    for (int i = 0; i * KD_MMA_THREADS < s->height * v.k / KD_GEMM_BLOCK; i++) {
        KD_GLOBAL const char *from = scale_address(v, work, s, step, i),
                             *later = scale_address(v, work, s, step + v.stages, i);
        raw[i] = view.data ? 0 : kd_bits_of(1);
        if (from && view.dtype == KD_F32)
            raw[i] = *(KD_GLOBAL const uint32_t *)from;
        if (from && view.dtype != KD_F32)
            raw[i] = *(KD_GLOBAL const uint16_t *)from;
        if (v.warps_m == 1 && s->matrix == KD_GEMM_B && later) /* decode has too little work to hide DRAM */
            kd_prefetch_line(later);
    }
}

KD_INLINE void store_scales(variant v, const kd_gemm_work *work, const side *s, uint32_t step,
                            const uint32_t *raw) {
    int32_t dtype = work->operand[s->scale].view.dtype;
    uint32_t blocks = v.k / KD_GEMM_BLOCK;
    KD_UNROLL
    for (int i = 0; i * KD_MMA_THREADS < s->height * v.k / KD_GEMM_BLOCK; i++) {
        uint32_t index = i * KD_MMA_THREADS + kd_thread();
        float value = dtype == KD_F32   ? kd_float_of(raw[i])
                      : dtype == KD_F16 ? kd_from_f16(raw[i])
                                        : kd_from_bf16(raw[i]);
        if (index / blocks < (uint32_t)s->height)
            scales_at(v, step)[index % blocks * (v.m + v.n) + s->first_row + index / blocks] = value;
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
    KD_UNROLL
    for (int i = 0; i < blocks; i++) {
        uint32_t block = warp.k * blocks + i;
        KD_LOCAL const float *scales = scales_at(v, step) + block * (v.m + v.n);
        kd_i32x2 a[MOST_TILES];
        kd_f32x2 a_scales[MOST_TILES];
        KD_UNROLL
        for (int m = 0; m < v.m / v.warps_m / 8; m++) {
            a[m] = a_fragment(v, stage + (v.n + warp.m + 8 * m) * pitch(v), block);
            a_scales[m] = *(KD_LOCAL const kd_f32x2 *)&scales[v.n + warp.m + 8 * m + kd_lane() % 4 * 2];
        }
        KD_UNROLL
        for (int n = 0; n < v.n / v.warps_n / 16; n++) {
            kd_i32x4 b = b_fragment(v, stage + (warp.n + 16 * n) * pitch(v), block);
            uint32_t row = warp.n + 16 * n + kd_lane() / 4;
            kd_f32x2 b_scales = {scales[row], scales[row + 8]};
            KD_UNROLL
            for (int m = 0; m < v.m / v.warps_m / 8; m++)
                sums->of[n][m] = v.form == KD_MMA_ROW_SCALES
                                     ? kd_mma(b, a[m], sums->of[n][m])
                                     : add_block(v, b, a[m], b_scales, a_scales[m], sums->of[n][m]);
        }
    }
}

KD_INLINE void multiply_tile(variant v, const kd_gemm_work *work, const side *a, const side *b, place warp,
                             tile_sums *sums) {
    bool blocked = v.form != KD_MMA_ROW_SCALES;
    uint32_t a_raw[MOST_SCALES], b_raw[MOST_SCALES];
    KD_UNROLL
    for (int step = 0; step < v.stages - 1; step++) {
        fetch(v, work, b, step, false);
        fetch(v, work, a, step, false);
        kd_async_commit();
    }
    if (blocked) {
        load_scales(v, work, a, 0, a_raw);
        load_scales(v, work, b, 0, b_raw);
    }
    KD_ROLLED
    for (uint32_t step = 0; (int32_t)step * v.k < work->k; step++) {
        if (blocked) {
            store_scales(v, work, a, step, a_raw);
            store_scales(v, work, b, step, b_raw);
            load_scales(v, work, a, step + 1, a_raw);
            load_scales(v, work, b, step + 1, b_raw);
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
KD_INLINE void write_tile(variant v, const kd_gemm_work *work, const side *a, const side *b, place warp,
                          const tile_sums *sums) {
    bool blocked = v.form != KD_MMA_ROW_SCALES;
    uint32_t width = v.n + 4, column = kd_thread() % (v.n / 4) * 4;
    kd_columns columns = kd_columns_load(work, kd_group_y(), b->origin + column, blocked);
    KD_LOCAL int32_t *rows = (KD_LOCAL int32_t *)kd_tile_memory;
    KD_LOCAL int32_t *corner =
        rows + (warp.k * v.m + warp.m + kd_lane() % 4 * 2) * width + warp.n + kd_lane() / 4;
    KD_UNROLL
    for (int i = 0; i < v.n / v.warps_n / 16 * MOST_TILES * 4; i++) {
        int n = i / 4 / MOST_TILES, m = i / 4 % MOST_TILES;
        if (m < v.m / v.warps_m / 8)
            corner[(8 * m + i % 2) * width + 16 * n + i / 2 % 2 * 8] = sums->of[n][m][i % 4];
    }
    kd_barrier();

    KD_ROLLED
    for (uint32_t row = kd_thread() / (v.n / 4); row < (uint32_t)v.m && row < a->rows;
         row += KD_MMA_THREADS / (v.n / 4)) {
        kd_i32x4 integers = 0;
        kd_f32x4 floats = 0;
        KD_UNROLL
        for (int k = 0; k < v.warps_k; k++) {
            kd_i32x4 part = *(KD_LOCAL const kd_i32x4 *)&rows[(k * v.m + row) * width + column];
            integers += part;
            floats += __builtin_bit_cast(kd_f32x4, part);
        }
        int64_t m = a->origin + row;
        kd_columns_store(
            work, &columns, m,
            blocked ? __builtin_bit_cast(kd_i32x4, floats + columns.bias)
                    : kd_columns_scale(work, &columns, kd_row_factors_load(work, kd_group_y(), m), integers));
    }
}

KD_INLINE void gemm(variant v, const kd_gemm_work *work) {
    uint32_t tiles_m = (work->m + v.m - 1) / v.m;
    side a = side_of(work,
                     (side){KD_GEMM_A, KD_GEMM_A_SCALE, v.m, v.n, 1, (int64_t)(kd_group_x() % tiles_m) * v.m},
                     work->m);
    side b = side_of(work,
                     (side){KD_GEMM_B, KD_GEMM_B_SCALE, v.n, 0, v.form == KD_MMA_BLOCKS_I4 ? 2 : 1,
                            (int64_t)(kd_group_x() / tiles_m) * v.n},
                     work->n);
    KD_ROLLED
    for (int step = 0; step < v.stages; step++) { /* the L2 stays coherent with the previous kernel */
        fetch(v, work, &b, step, true);
        for (int i = 0; i < MOST_SCALES && v.form != KD_MMA_ROW_SCALES; i++)
            if (scale_address(v, work, &b, step, i))
                kd_prefetch_line(scale_address(v, work, &b, step, i));
    }
    kd_wait_for_previous();

    place warp = {kd_wave() % v.warps_m * (v.m / v.warps_m),
                  kd_wave() / v.warps_m % v.warps_n * (v.n / v.warps_n), kd_wave() / v.warps_m / v.warps_n};
    tile_sums sums = {0};
    multiply_tile(v, work, &a, &b, warp, &sums);
    write_tile(v, work, &a, &b, warp, &sums);
}

#define DEFINE_FORM(name, form, m, n, ...)                                                                   \
    KD_KERNEL(name, KD_MMA_THREADS, (m) * (n) > 4096 && (form) != KD_MMA_ROW_SCALES ? 1 : 2, kd_gemm_work) { \
        gemm((variant){m, n, __VA_ARGS__, form}, args);                                                      \
    }
#define DEFINE(name, m, n, k, warps_m, warps_n, warps_k, stages, summary)                   \
    DEFINE_FORM(name##_rows, KD_MMA_ROW_SCALES, m, n, k, warps_m, warps_n, warps_k, stages) \
    DEFINE_FORM(name##_blocks, KD_MMA_BLOCKS, m, n, k, warps_m, warps_n, warps_k, stages)   \
    DEFINE_FORM(name##_blocks_i4, KD_MMA_BLOCKS_I4, m, n, k, warps_m, warps_n, warps_k, stages)
KD_MMA_VARIANTS(DEFINE)
