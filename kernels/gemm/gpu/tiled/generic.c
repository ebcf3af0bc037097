/* The kernel that takes every GEMM. It gathers one block of K at a time into shared memory, byte by byte, and
 * multiplies from there as the tiled dot4 kernels do. */
#include "gemm/gpu/tiled/dl_engine.h"
#include "gemm/gpu/tiled/epilogue.h"

enum {
    SIDE = KD_GENERIC_SIDE,
    ROWS = 4,
    RUN = SIDE * KD_GEMM_BLOCK / KD_GENERIC_THREADS, /* elements of one row that a thread gathers */
    RUNS = KD_GEMM_BLOCK / RUN,
    CASCADE = 64 /* blocks that are added up before they join the total, which bounds the rounding error */
};

#define TILE ((kd_tile){SIDE, SIDE, KD_GEMM_BLOCK, ROWS, 1, KD_ENGINE_UNIT, 1, true})

typedef struct gather {
    KD_GLOBAL const char *at; /* the thread's run in the first block */
    int64_t stride;           /* along K, in elements */
    uint32_t k, place;        /* of the run, in a block and in shared memory */
    bool packed;
    uint32_t bytes[RUN];
} gather;

/* Neighbouring threads follow whichever stride is smaller, so that transposes are read coalesced too. */
KD_INLINE gather open_gather(const kd_gemm_work *work, enum kd_gemm_operand which, uint32_t origin) {
    kd_matrix matrix = kd_operand(work, which);
    bool is_a = which == KD_GEMM_A, along_k = matrix.col <= matrix.row;
    bool packed = !is_a && matrix.view.dtype == KD_I4;
    uint32_t row = along_k ? kd_thread() / RUNS : kd_thread() % SIDE;
    uint32_t k = RUN * (along_k ? kd_thread() % RUNS : kd_thread() / SIDE);
    int64_t at = kd_min_u32(origin + row, (is_a ? work->m : work->n) - 1) * matrix.row + k * matrix.col;
    return (gather){.at = matrix.view.data + (at >> packed),
                    .stride = matrix.col,
                    .k = k,
                    .place = kd_tile_place(TILE, 0, row, is_a ? 0 : SIDE, k),
                    .packed = packed};
}

KD_INLINE void fetch(gather *from, uint32_t k, uint32_t length) {
    int inside = (int)(length - k - from->k);
    KD_EACH (i, RUN)
        from->bytes[i] = i < inside ? (uint8_t)from->at[(k + i) * from->stride >> from->packed] : 0;
}

KD_INLINE void stash(gather *from, int32_t flip, KD_LOCAL char *shared) {
    if (from->packed) {
        KD_EACH (i, RUN) { /* rows start on a byte, and runs on an even k */
            bool high = i & from->stride & 1;
            from->bytes[i] = (uint8_t)((int8_t)(from->bytes[i] << (high ? 0 : 4)) >> 4);
        }
    }
    KD_UNROLL
    for (int i = 0; i < RUN; i += 4) {
        const uint32_t *bytes = &from->bytes[i];
        uint32_t word = bytes[0] | bytes[1] << 8 | bytes[2] << 16 | bytes[3] << 24;
        *(KD_LOCAL uint32_t *)(shared + from->place + i * 2 * SIDE) = word ^ flip;
    }
}

/* The first threads each leave a row's scale and zero point for the block, and the next ones a column's
 * scale. */
KD_INLINE void stash_terms(const kd_gemm_work *work, kd_tile_origin origin, uint32_t block,
                           KD_LOCAL float *scales, KD_LOCAL int32_t *zeros) {
    uint32_t thread = kd_thread(), m = kd_min_u32(origin.m + thread, work->m - 1);
    if (thread < SIDE) {
        zeros[thread] = kd_given_zero_point(work, m, block);
        scales[thread] = kd_term(work, KD_GEMM_A_SCALE, m, block, 1);
    } else if (thread < 2 * SIDE) {
        scales[thread] =
            kd_term(work, KD_GEMM_B_SCALE, kd_min_u32(origin.n + thread - SIDE, work->n - 1), block, 1);
    }
}

KD_INLINE kd_i32x4 add_b_sums(KD_LOCAL const char *shared, kd_i32x4 b_sums) {
    _Pragma("unroll 4") for (int k = 0; k < KD_GEMM_BLOCK; k += 4) b_sums =
        kd_dot_quad(TILE, KD_BYTE_ONES, kd_read_b(TILE, shared, 0, 0, k), b_sums);
    return b_sums;
}

KD_INLINE void scale_block(KD_LOCAL const float *scales, uint32_t block, const kd_f32x4 values[],
                           kd_f32x4 recent[], kd_f32x4 totals[]) {
    kd_f32x4 b_scales = *(KD_LOCAL const kd_f32x4 *)&scales[SIDE + kd_share_column(TILE, 0)];
    KD_EACH (i, ROWS)
        recent[i] = kd_scale_quad(values[i], scales[kd_share_row(TILE, i)], b_scales, recent[i]);
    if (block % CASCADE == CASCADE - 1) {
        KD_EACH (i, ROWS) {
            totals[i] += recent[i];
            recent[i] = 0;
        }
    }
}

KD_KERNEL(gemm_i8_generic, KD_GENERIC_THREADS, 2, kd_gemm_grid_args) {
    KD_SHARED char shared[2 * SIDE * KD_GEMM_BLOCK] __attribute__((aligned(KD_BANK_BYTES)));
    KD_SHARED float scales[2 * SIDE];
    KD_SHARED int32_t zeros[SIDE];
    const kd_gemm_work *work = &args->work;
    kd_tile_origin origin = kd_tile_origin_of(args, TILE);
    gather a = open_gather(work, KD_GEMM_A, origin.m), b = open_gather(work, KD_GEMM_B, origin.n);
    uint32_t length = work->k;
    bool blocked = work->blocked, sums_b = kd_lacks_b_sums(work);
    kd_sums sums;
    kd_clear_sums(TILE, sums);
    kd_i32x4 b_sums = 0;
    kd_f32x4 recent[ROWS] = {0}, totals[ROWS] = {0};

    kd_pdl_sync();
    fetch(&a, 0, length);
    fetch(&b, 0, length);
    KD_ROLLED
    for (uint32_t k = 0; k < length; k += KD_GEMM_BLOCK) {
        kd_barrier();
        if (blocked)
            stash_terms(work, origin, k / KD_GEMM_BLOCK, scales, zeros);
        stash(&a, kd_sign_flip(work), shared);
        stash(&b, 0, shared);
        kd_barrier();
        fetch(&a, k + KD_GEMM_BLOCK, length);
        fetch(&b, k + KD_GEMM_BLOCK, length);
        if (sums_b)
            b_sums = add_b_sums(shared, b_sums);
        kd_multiply(TILE, shared, 0, 0, 1, sums);
        if (!blocked)
            continue;
        kd_f32x4 values[ROWS];
        if (sums_b) {
            KD_EACH (i, ROWS)
                values[i] = kd_correct_quad(sums[i][0], kd_i8_zero_point(work, zeros[kd_share_row(TILE, i)]),
                                            b_sums, false);
            b_sums = 0;
        } else {
            KD_EACH (i, ROWS)
                values[i] = kd_to_floats(sums[i][0]);
        }
        scale_block(scales, k / KD_GEMM_BLOCK, values, recent, totals);
        kd_clear_sums(TILE, sums);
    }

    kd_tile tile = TILE;
    tile.blocked = blocked;
    if (blocked) {
        KD_EACH (i, ROWS)
            sums[i][0] = (kd_i32x4)(totals[i] + recent[i]);
    } else if (kd_has_zero_point(work)) {
        if (!sums_b)
            kd_stage_given_b_sums(work, tile, origin, zeros);
        else if (kd_share_row(TILE, 0) == 0)
            *(KD_LOCAL kd_i32x4 *)&zeros[kd_share_column(TILE, 0)] = b_sums;
        kd_barrier();
    }
    if (!blocked)
        kd_convert_sums(work, tile, origin.m, zeros, sums);
    kd_finish_share(args, tile, origin, sums);
}
