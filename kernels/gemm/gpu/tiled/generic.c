/* The kernel that takes every GEMM. It gathers one block of K at a time into LDS, byte by byte, and
 * multiplies from there with dot4. */
#include "gemm/gpu/tiled/epilogue.h"
#include "gemm/gpu/tiled/variants.h"
#include "tile/mma_dot4.h"

enum {
    SIDE = KD_GENERIC_SIDE,
    ROWS = 4,
    RUN = SIDE * KD_GEMM_BLOCK / KD_GENERIC_THREADS, /* elements of one row that a thread gathers */
    RUNS = KD_GEMM_BLOCK / RUN,
    CASCADE = 64 /* blocks that are added up before they join the total, which bounds the rounding error */
};

#define TILE ((kd_tile){SIDE, SIDE, KD_GEMM_BLOCK, ROWS, 1, KD_DOT4_BYTES, 1, true})

/* A tile loader for any strides. */
typedef struct gather {
    KD_GLOBAL const char *at; /* the thread's run in the first block */
    int64_t stride;           /* along K, in elements */
    uint32_t k, offset;       /* of the run, in a block and in LDS */
    enum kd_format format;
    uint32_t bytes[RUN];
} gather;

/* Neighbouring threads follow whichever stride is smaller, so that transposes are read coalesced too. */
KD_INLINE gather open_gather(const kd_gemm_work *work, enum kd_gemm_operand which, enum kd_format format,
                             uint32_t origin) {
    kd_matrix matrix = kd_batch_matrix(work, which);
    bool is_a = which == KD_GEMM_A, along_k = matrix.col <= matrix.row;
    uint32_t row = along_k ? kd_thread() / RUNS : kd_thread() % SIDE;
    uint32_t k = RUN * (along_k ? kd_thread() % RUNS : kd_thread() / SIDE);
    int64_t at = kd_min_u32(origin + row, (is_a ? work->m : work->n) - 1) * matrix.row + k * matrix.col;
    return (gather){.at = matrix.view.data + (at >> kd_index_shift(format)),
                    .stride = matrix.col,
                    .k = k,
                    .offset = kd_lds_offset(TILE, 0, row, is_a ? 0 : SIDE, k),
                    .format = format};
}

KD_INLINE void load_from_global(gather *from, uint32_t k, uint32_t length) {
    int inside = (int)(length - k - from->k);
    KD_EACH (i, RUN)
        from->bytes[i] =
            i < inside ? (uint8_t)from->at[(k + i) * from->stride >> kd_index_shift(from->format)] : 0;
}

KD_INLINE void store_to_lds(gather *from, int32_t flip, KD_LOCAL char *lds) {
    KD_EACH (i, RUN) /* rows and runs start on a byte */
        if (from->format != KD_FORMAT_i8)
            from->bytes[i] = (uint8_t)kd_decode(from->format, from->bytes[i], i * from->stride);
    KD_UNROLL
    for (int i = 0; i < RUN; i += 4) {
        const uint32_t *bytes = &from->bytes[i];
        uint32_t word = bytes[0] | bytes[1] << 8 | bytes[2] << 16 | bytes[3] << 24;
        *(KD_LOCAL uint32_t *)(lds + from->offset + i * 2 * SIDE) = word ^ flip;
    }
}

/* The first threads each stage a row's scale and zero point for the block, and the next ones a column's
 * scale. */
KD_INLINE void stage_scalars(const kd_gemm_work *work, kd_tile_coord origin, uint32_t block,
                             KD_LOCAL float *scales, KD_LOCAL int32_t *zeros) {
    uint32_t thread = kd_thread(), m = kd_min_u32(origin.m + thread, work->m - 1);
    if (thread < SIDE) {
        zeros[thread] = kd_given_zero_point(work, m, block);
        scales[thread] = kd_scale_at(work, KD_GEMM_A_SCALE, m, block);
    } else if (thread < 2 * SIDE) {
        scales[thread] =
            kd_scale_at(work, KD_GEMM_B_SCALE, kd_min_u32(origin.n + thread - SIDE, work->n - 1), block);
    }
}

KD_INLINE kd_i32x4 add_b_sums(KD_LOCAL const char *lds, kd_i32x4 b_sums) {
    _Pragma("unroll 2") for (int k = 0; k < KD_GEMM_BLOCK; k += 4) b_sums =
        kd_dot_vec4(TILE, KD_BYTE_ONES, kd_b_fragment(TILE, lds, 0, 0, k), b_sums);
    return b_sums;
}

/* Makes floats of one block's accumulator. */
KD_INLINE void convert_block(const kd_gemm_work *work, KD_LOCAL const int32_t *block_zeros, kd_i32x4 b_sums,
                             kd_accumulator acc) {
    KD_EACH (i, 4 * ROWS) /* or the dot4 sink below the branch, away from their reads, and spill */
        kd_pin_value(kd_float_of(acc[i / 4][0][i % 4]));
    if (kd_lacks_b_sums(work)) {
        int64_t zeros[ROWS];
        KD_EACH (i, ROWS)
            zeros[i] = kd_i8_zero_point(work, block_zeros[kd_acc_row(TILE, i)]);
        if (kd_correct_columns(TILE, zeros, b_sums, 0, false, acc))
            return;
    }
    KD_EACH (i, ROWS)
        acc[i][0] = (kd_i32x4)kd_to_floats(acc[i][0]);
}

KD_INLINE void add_block(KD_LOCAL const float *scales, uint32_t block, kd_accumulator acc, kd_f32x4 recent[],
                         kd_f32x4 totals[]) {
    kd_f32x4 b_scales = *(KD_LOCAL const kd_f32x4 *)&scales[SIDE + kd_acc_column(TILE, 0)];
    KD_EACH (i, ROWS)
        recent[i] = kd_dequantize_vec4((kd_f32x4)acc[i][0], scales[kd_acc_row(TILE, i)], b_scales, recent[i]);
    kd_clear_accumulator(TILE, acc);
    if (block % CASCADE == CASCADE - 1) {
        KD_EACH (i, ROWS) {
            totals[i] += recent[i];
            recent[i] = 0;
        }
    }
}

KD_INLINE void generic(const kd_gemm_grid_args *args, bool blocked, enum kd_format format) {
    KD_SHARED char lds[2 * SIDE * KD_GEMM_BLOCK] __attribute__((aligned(KD_BANK_BYTES)));
    KD_SHARED float scales[2 * SIDE];
    KD_SHARED int32_t block_zeros[SIDE], column_sums[SIDE];
    const kd_gemm_work *work = &args->work;
    kd_tile_coord origin = kd_schedule_tile(TILE, args->tiles_m, args->tiles_n, args->partials.splits);
    gather a = open_gather(work, KD_GEMM_A, KD_FORMAT_i8, origin.m),
           b = open_gather(work, KD_GEMM_B, format, origin.n);
    uint32_t length = work->k;
    bool sums_b = kd_lacks_b_sums(work);
    kd_accumulator acc;
    kd_clear_accumulator(TILE, acc);
    kd_i32x4 b_sums = 0;
    kd_f32x4 recent[ROWS] = {0}, totals[ROWS] = {0};

    kd_pdl_sync();
    load_from_global(&a, 0, length);
    load_from_global(&b, 0, length);
    KD_ROLLED
    for (uint32_t k = 0; k < length; k += KD_GEMM_BLOCK) {
        kd_barrier();
        if (blocked)
            stage_scalars(work, origin, k / KD_GEMM_BLOCK, scales, block_zeros);
        store_to_lds(&a, kd_sign_flip(work), lds);
        store_to_lds(&b, 0, lds);
        kd_barrier();
        load_from_global(&a, k + KD_GEMM_BLOCK, length);
        load_from_global(&b, k + KD_GEMM_BLOCK, length);
        if (sums_b)
            b_sums = add_b_sums(lds, blocked ? 0 : b_sums);
        kd_mma(TILE, lds, 0, 0, 1, acc);
        if (blocked) {
            convert_block(work, block_zeros, b_sums, acc);
            add_block(scales, k / KD_GEMM_BLOCK, acc, recent, totals);
        }
    }

    kd_tile tile = TILE;
    tile.blocked = blocked;
    if (blocked) {
        KD_EACH (i, ROWS)
            acc[i][0] = (kd_i32x4)(totals[i] + recent[i]);
    } else {
        if (kd_has_zero_point(work)) {
            if (!sums_b)
                kd_stage_given_b_sums(work, tile, origin, column_sums);
            else if (kd_acc_row(TILE, 0) == 0)
                *(KD_LOCAL kd_i32x4 *)&column_sums[kd_acc_column(TILE, 0)] = b_sums;
            kd_barrier();
        }
        kd_convert_accumulator(work, tile, origin.m, column_sums, acc);
    }
    kd_store_tile(args, tile, origin, acc);
}

#define KERNEL(format, dtype, bits, shift, scales, blocked)                                    \
    KD_KERNEL(gemm_i8_generic_##scales##_##format, KD_GENERIC_THREADS, 2, kd_gemm_grid_args) { \
        generic(args, blocked, KD_FORMAT_##format);                                            \
    }
KD_FORMATS(KERNEL, row, false)
KD_FORMATS(KERNEL, b32, true)
