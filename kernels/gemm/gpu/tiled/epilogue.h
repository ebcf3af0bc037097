/* Takes a thread's share of a tile from its registers into c, or into the partial sums of a split K. */
#ifndef KD_GEMM_GPU_TILED_EPILOGUE_H
#define KD_GEMM_GPU_TILED_EPILOGUE_H

#include "gemm/gpu/epilogue.h"
#include "gemm/gpu/tiled/tile.h"

/* A term for each of the thread's rows. */
KD_INLINE void kd_load_row_terms(kd_tile tile, kd_terms terms, uint32_t origin, uint32_t last,
                                 kd_term_bits bits[]) {
    KD_GLOBAL const char *at[KD_MAX_ROWS];
    KD_EACH (i, tile.rows)
        at[i] = terms.data + kd_min_u32(origin + kd_share_row(tile, i), last) * terms.row_bytes;
    kd_load_terms(terms, at, tile.rows, bits);
}

/* Makes floats of the accumulators, unless c is i32. With a zero point, `b_sums` has one for each column of
 * the tile. Each step works in place: as branches of one choice they would need a second set of registers. */
KD_INLINE void kd_convert_sums(const kd_gemm_work *work, kd_tile tile, uint32_t origin,
                               KD_LOCAL const int32_t *b_sums, kd_sums sums) {
    bool raw = work->operand[KD_GEMM_C].view.dtype == KD_I32, wide = false;
    if (kd_has_zero_point(work)) {
        kd_term_bits zeros[KD_MAX_ROWS];
        kd_load_row_terms(tile, kd_terms_of(work, KD_GEMM_A_ZERO), origin, work->m - 1, zeros);
        KD_EACH (i, tile.rows)
            wide |= !kd_fits_i8(kd_i8_zero_point(work, (int32_t)zeros[i].slot[0]));
        KD_EACH (j, tile.quads) {
            kd_i32x4 b_sum = *(KD_LOCAL const kd_i32x4 *)&b_sums[kd_share_column(tile, j)];
            KD_EACH (i, tile.rows)
                sums[i][j] -= (wide ? 0 : (int32_t)kd_i8_zero_point(work, (int32_t)zeros[i].slot[0])) * b_sum;
            if (__builtin_expect(wide, 0)) {
                KD_EACH (i, tile.rows) {
                    sums[i][j] = kd_correct_wide_quad(
                        sums[i][j], kd_i8_zero_point(work, (int32_t)zeros[i].slot[0]), b_sum, raw);
                    kd_sched_barrier();
                }
            }
        }
    }
    if (raw || wide)
        return;
    KD_EACH (i, tile.rows) {
        KD_EACH (j, tile.quads)
            sums[i][j] = (kd_i32x4)kd_to_floats(sums[i][j]);
    }
}

/* Given sums of b all count towards the first split of K. */
KD_INLINE void kd_stage_given_b_sums(const kd_gemm_work *work, kd_tile tile, kd_tile_origin origin,
                                     KD_LOCAL int32_t *b_sums) {
    if (kd_thread() < (uint32_t)tile.n)
        b_sums[kd_thread()] = origin.split ? 0 : kd_given_b_sum(work, origin.n + kd_thread());
}

/* The epilogue stays rolled, and a rolled loop cannot index registers. So this loop and its caller's always
 * take the first quad, and move the others up. */
KD_INLINE void kd_finish_column(kd_tile tile, kd_output out, uint32_t origin, kd_column column, kd_sums sums,
                                float a_scales[]) {
    KD_ROLLED
    for (int row = 0; row < tile.rows; row++) {
        uint32_t m = origin + kd_share_row(tile, row);
        float a_scale = a_scales[0];
        if (m < out.m && column.n < out.n)
            kd_finish_quad(out, m, column, (kd_f32x4)sums[0][0], a_scale);
        KD_UNROLL
        for (int i = 1; i < tile.rows; i++) {
            sums[i - 1][0] = sums[i][0];
            a_scales[i - 1] = a_scales[i];
        }
        a_scales[tile.rows - 1] = a_scale;
    }
}

KD_INLINE void kd_finish_share(const kd_gemm_grid_args *args, kd_tile tile, kd_tile_origin origin,
                               kd_sums sums) {
    kd_output out = kd_output_of(args, tile.blocked);
    kd_terms terms = kd_terms_of(&args->work, KD_GEMM_A_SCALE);
    kd_term_bits bits[KD_MAX_ROWS] = {0};
    float a_scales[KD_MAX_ROWS];
    if (!tile.blocked)
        kd_load_row_terms(tile, terms, origin.m, out.m - 1, bits);
    KD_EACH (i, tile.rows)
        a_scales[i] = kd_float_term(terms, &bits[i]);

    KD_ROLLED
    for (int quad = 0; quad < tile.quads; quad++) {
        kd_column column = kd_column_at(&args->work, tile.blocked, origin.n + kd_share_column(tile, quad));
        kd_finish_column(tile, out, origin.m, column, sums, a_scales);
        KD_EACH (i, tile.rows) {
            KD_UNROLL
            for (int j = 1; j < tile.quads; j++)
                sums[i][j - 1] = sums[i][j];
        }
    }
}

KD_INLINE void kd_leave_share(const kd_gemm_grid_args *args, kd_tile tile, kd_tile_origin origin,
                              kd_sums sums) {
    KD_GLOBAL int32_t *partials = kd_partial_sums(args, origin.split);
    uint32_t rows = args->work.m, pitch = args->partials.pitch;
    KD_EACH (i, tile.rows) {
        KD_EACH (j, tile.quads) {
            uint32_t m = origin.m + kd_share_row(tile, i), n = origin.n + kd_share_column(tile, j);
            if (m < rows && n < pitch)
                *(KD_GLOBAL kd_i32x4 *)(partials + (m * pitch + n)) = sums[i][j];
        }
    }
}

KD_INLINE void kd_clear_sums(kd_tile tile, kd_sums sums) {
    KD_EACH (i, tile.rows) {
        KD_EACH (j, tile.quads)
            sums[i][j] = 0;
    }
}

#endif
