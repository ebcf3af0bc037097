/* Takes a thread's fragment of the accumulator from its registers into c, or into the partials of a split K.
 */
#ifndef KD_GEMM_GPU_TILED_EPILOGUE_H
#define KD_GEMM_GPU_TILED_EPILOGUE_H

#include "gemm/gpu/epilogue.h"
#include "gemm/gpu/tiled/split_k.h"
#include "tile/mma.h"
#include "tile/scheduler.h"

/* A scalar for each of the thread's rows. */
KD_INLINE void kd_load_row_scalars(kd_tile tile, kd_scalars scalars, uint32_t origin, uint32_t last,
                                   kd_scalar_bits bits[]) {
    KD_GLOBAL const char *at[KD_MAX_ROWS];
    KD_EACH (i, tile.rows)
        at[i] = scalars.data + kd_min_u32(origin + kd_acc_row(tile, i), last) * scalars.row_bytes;
    kd_load_scalars(scalars, at, tile.rows, bits);
}

/* Given sums of b all count towards the first split of K. */
KD_INLINE void kd_stage_given_b_sums(const kd_gemm_work *work, kd_tile tile, kd_tile_coord origin,
                                     KD_LOCAL int32_t *b_sums) {
    if (kd_thread() < (uint32_t)tile.n)
        b_sums[kd_thread()] = origin.split ? 0 : kd_given_b_sum(work, origin.n + kd_thread());
}

/* Corrects one vec4 of each of the thread's rows for that row's zero point. Returns whether that took 64
 * bits, and so made floats of them unless `raw`. Each step works in place: as branches of one choice they
 * would need a second set of registers. */
KD_INLINE bool kd_correct_columns(kd_tile tile, const int64_t zeros[], kd_i32x4 b_sums, int vec, bool raw,
                                  kd_accumulator acc) {
    bool wide = false;
    KD_EACH (i, tile.rows)
        wide |= !kd_fits_i8(zeros[i]);
    KD_EACH (i, tile.rows)
        acc[i][vec] -= (wide ? 0 : (int32_t)zeros[i]) * b_sums;
    if (__builtin_expect(wide, 0)) {
        KD_EACH (i, tile.rows)
            acc[i][vec] = kd_correct_vec4_in_64_bits(acc[i][vec], zeros[i], b_sums, raw);
    }
    return wide;
}

/* Makes floats of the accumulator, unless c is i32. With a zero point, `b_sums` has one for each column of
 * the tile. */
KD_INLINE void kd_convert_accumulator(const kd_gemm_work *work, kd_tile tile, uint32_t origin,
                                      KD_LOCAL const int32_t *b_sums, kd_accumulator acc) {
    bool raw = work->operand[KD_GEMM_C].view.dtype == KD_I32, wide = false;
    if (kd_has_zero_point(work)) {
        kd_scalar_bits given[KD_MAX_ROWS];
        int64_t zeros[KD_MAX_ROWS];
        kd_load_row_scalars(tile, kd_scalars_of(work, KD_GEMM_A_ZERO), origin, work->m - 1, given);
        KD_EACH (i, tile.rows)
            zeros[i] = kd_i8_zero_point(work, kd_scalar_int(&given[i]));
        KD_EACH (j, tile.vecs)
            wide = kd_correct_columns(
                tile, zeros, *(KD_LOCAL const kd_i32x4 *)&b_sums[kd_acc_column(tile, j)], j, raw, acc);
    }
    if (raw || wide)
        return;
    KD_EACH_ACC (i, j, tile)
        acc[i][j] = (kd_i32x4)kd_to_floats(acc[i][j]);
}

/* The epilogue stays rolled, and a rolled loop cannot index registers. So this loop and its caller's always
 * take the first vec4, and move the others up. */
KD_INLINE void kd_store_columns(kd_tile tile, kd_epilogue out, uint32_t origin, kd_columns columns,
                                kd_accumulator acc, float a_scales[]) {
    KD_ROLLED
    for (int row = 0; row < tile.rows; row++) {
        uint32_t m = origin + kd_acc_row(tile, row);
        float a_scale = a_scales[0];
        if (m < out.m && columns.n < out.n)
            kd_epilogue_vec4(out, m, columns, (kd_f32x4)acc[0][0], a_scale);
        KD_EACH (i, tile.rows - 1) {
            acc[i][0] = acc[i + 1][0];
            a_scales[i] = a_scales[i + 1];
        }
        a_scales[tile.rows - 1] = a_scale;
    }
}

/* Without block scales, after kd_convert_accumulator. */
KD_INLINE void kd_store_tile(const kd_gemm_grid_args *args, kd_tile tile, kd_tile_coord origin,
                             kd_accumulator acc) {
    kd_epilogue out = kd_epilogue_of(args, tile.blocked);
    kd_scalars scales = kd_scalars_of(&args->work, KD_GEMM_A_SCALE);
    kd_scalar_bits bits[KD_MAX_ROWS] = {0};
    float a_scales[KD_MAX_ROWS];
    if (!tile.blocked)
        kd_load_row_scalars(tile, scales, origin.m, out.m - 1, bits);
    KD_EACH (i, tile.rows)
        a_scales[i] = kd_scalar_float(scales, &bits[i]);

    KD_ROLLED
    for (int vec = 0; vec < tile.vecs; vec++) {
        kd_columns columns = kd_columns_at(&args->work, tile.blocked, origin.n + kd_acc_column(tile, vec));
        kd_store_columns(tile, out, origin.m, columns, acc, a_scales);
        KD_EACH (i, tile.rows) {
            KD_EACH (j, tile.vecs - 1)
                acc[i][j] = acc[i][j + 1];
        }
    }
}

KD_INLINE void kd_store_partials(const kd_gemm_grid_args *args, kd_tile tile, kd_tile_coord origin,
                                 KD_LOCAL const int32_t *b_sums, kd_accumulator acc) {
    uint32_t rows = args->work.m, pitch = args->partials.pitch;
    if (!tile.blocked && kd_has_zero_point(&args->work) && origin.m == 0 &&
        kd_thread() < kd_min_u32(pitch - origin.n, tile.n))
        kd_partial_b_sums(args, origin.split)[origin.n + kd_thread()] = b_sums[kd_thread()];
    KD_GLOBAL int32_t *partials = kd_partial_acc(args, origin.split);
    KD_EACH_ACC (i, j, tile) {
        uint32_t m = origin.m + kd_acc_row(tile, i), n = origin.n + kd_acc_column(tile, j);
        if (m < rows && n < pitch)
            *(KD_GLOBAL kd_i32x4 *)(partials + (m * pitch + n)) = acc[i][j];
    }
}

#endif
