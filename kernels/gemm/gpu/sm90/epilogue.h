/* How the wgmma kernels write c. Sums are laid out in shared memory as a sheet of rows of c; a thread then
 * keeps to four columns, so that stores fill whole lines and the epilogue stays rolled. Split K is summed
 * over the sheets of the cluster, and needs no workspace. */
#ifndef KD_GEMM_GPU_SM90_EPILOGUE_H
#define KD_GEMM_GPU_SM90_EPILOGUE_H

#include "gemm/gpu/sm90/batch.h"
#include "gemm/gpu/sm90/kernel.h"

enum { BARRIER_TERMS = 1, BARRIER_SHEET, BARRIER_HELPERS };

KD_INLINE KD_LOCAL kd_wgmma_terms *terms_of(const kd_wgmma_args *args) {
    return (KD_LOCAL kd_wgmma_terms *)(kd_tile_memory + args->terms_at);
}

/* Each helper's part of one kind of term. */
typedef struct term_loads {
    kd_terms of;
    kd_term_bits bits[KD_WGMMA_TALLEST / HELPERS + 1];
} term_loads;

KD_INLINE term_loads load_terms(const kd_gemm_work *work, enum kd_gemm_operand which, uint32_t first,
                                int length, uint32_t end) {
    term_loads loads = {kd_terms_of(work, which)};
    KD_GLOBAL const char *at[KD_WGMMA_TALLEST / HELPERS + 1];
    int count = (length + HELPERS - 1) / HELPERS;
    KD_EACH (i, count)
        at[i] =
            loads.of.data + kd_min_u32(first + i * HELPERS + helper_thread(), end - 1) * loads.of.row_bytes;
    kd_load_terms(loads.of, at, count, loads.bits);
    return loads;
}

/* For the helpers, so that no product ever waits for one of these loads. Block scales are applied already. */
KD_INLINE void fetch_terms(variant v, const kd_wgmma_args *args, tile origin) {
    const kd_gemm_work *work = &args->grid.work;
    int rows = v.blocked ? 0 : v.m, columns = v.blocked ? 0 : v.n;
    term_loads a_scale = load_terms(work, KD_GEMM_A_SCALE, origin.m, rows, work->m);
    term_loads a_zero = load_terms(work, KD_GEMM_A_ZERO, origin.m, rows, work->m);
    term_loads b_scale = load_terms(work, KD_GEMM_B_SCALE, origin.n, columns, work->n);
    term_loads b_sum = load_terms(work, KD_GEMM_B_SUM, origin.n, columns, work->n);
    term_loads bias = load_terms(work, KD_GEMM_BIAS, origin.n, v.n, work->n);
    KD_LOCAL kd_wgmma_terms *terms = terms_of(args);
    KD_UNROLL
    for (int i = 0; i * HELPERS < KD_WGMMA_TALLEST; i++) {
        int32_t at = i * HELPERS + helper_thread();
        if (i * HELPERS < v.m && at < v.m)
            terms->row[at] =
                (kd_wgmma_row_terms){kd_float_term(a_scale.of, &a_scale.bits[i]), a_zero.bits[i].slot[0]};
        if (i * HELPERS < v.n && at < v.n) {
            terms->b_scale[at] = kd_float_term(b_scale.of, &b_scale.bits[i]);
            terms->bias[at] = kd_float_term(bias.of, &bias.bits[i]);
            terms->b_sum[at] = b_sum.bits[i].slot[0];
        }
    }
    if (!v.blocked && v.groups > 1) {
        bool wide = false;
        KD_EACH (i, (v.m + HELPERS - 1) / HELPERS)
            wide |= !kd_fits_i8((int32_t)a_zero.bits[i].slot[0]);
        wide = kd_any_lane(wide);
        if (kd_lane() == 0)
            terms->has_wide_zero[helper_thread() / KD_WAVE] = wide;
    }
}

KD_INLINE void lay_out(variant v, KD_LOCAL char *sheet, int height, const int32_t *sums) {
    int pitch = KD_WGMMA_PITCH(v.groups);
    KD_LOCAL char *corner = sheet + kd_lane() % 4 * 2 * pitch + (kd_wave() * 16 + kd_lane() / 4) * 4;
    KD_EACH (i, height / 2)
        *(KD_LOCAL int32_t *)(corner + (i / 4 * 8 + i % 2) * pitch + i / 2 % 2 * 32) = sums[i];
}

/* A sheet that holds `height` rows of a tile from `top`, of which a thread writes first, first + step, ... */
typedef struct rows {
    KD_LOCAL const char *sheet;
    int32_t top, height, first, step;
    bool beside_products; /* which go on meanwhile, and need the memory system more */
} rows;

/* Adds up a thread's quads in the sheets of all splits, in a fixed order, into its own workgroup's sheet. */
KD_INLINE void gather_splits(variant v, const kd_wgmma_args *args, KD_LOCAL const char *quads, int32_t at,
                             int32_t step, int32_t end) {
    enum { ROWS = 2, PEERS = 4 }; /* whose loads are in flight together */
    int pitch = KD_WGMMA_PITCH(v.groups);
    uint32_t splits = args->splits, sharer = kd_group_x() & (args->sharers - 1);
    KD_ROLLED
    for (; at < end; at += ROWS * step) {
        kd_i32x4 sums[ROWS] = {0};
        KD_ROLLED
        for (uint32_t peer = 0; peer < splits; peer += PEERS) {
            kd_i32x4 parts[ROWS * PEERS] = {0};
            KD_EACH (i, ROWS * PEERS)
                if (at + i / PEERS * step < end && peer + i % PEERS < splits)
                    parts[i] = kd_peer_load_16(
                        kd_peer_address(kd_address_of(quads) + (at + i / PEERS * step) * pitch,
                                        (peer + i % PEERS) * args->sharers + sharer));
            KD_EACH (i, ROWS * PEERS)
                sums[i / PEERS] = v.blocked ? (kd_i32x4)((kd_f32x4)sums[i / PEERS] + (kd_f32x4)parts[i])
                                            : sums[i / PEERS] + parts[i];
        }
        KD_EACH (i, ROWS)
            if (at + i * step < end)
                *(KD_LOCAL kd_i32x4 *)(quads + (at + i * step) * pitch) = sums[i];
    }
}

/* A thread's four columns of a sheet. */
typedef struct strip {
    KD_LOCAL const char *quads;
    KD_LOCAL const kd_wgmma_row_terms *row_terms;
    kd_column column;
    kd_i32x4 b_sums;
    uint32_t m;  /* of the sheet's first row */
    int32_t end; /* its rows that lie inside c */
} strip;

KD_INLINE kd_i32x4 sums_at(variant v, strip own, int32_t row) {
    return *(KD_LOCAL const kd_i32x4 *)(own.quads + row * KD_WGMMA_PITCH(v.groups));
}

/* Writes the thread's rows as far as they make whole batches, and returns the next. All workgroups end a tile
 * at about the same time, and at full speed their stores would hold up the loads of the next. So beside
 * products they are spread over the time that those take, and leave the L2 to a. */
KD_INLINE int32_t write_batches(variant v, const kd_wgmma_args *args, kd_output out, strip own, rows mine) {
    int32_t at = mine.first;
    uint32_t began = kd_clock();
    cursor c = cursor_at(out.c, own.m + at, own.column.n, mine.step);
    cursor residual = cursor_at(out.residual, own.m + at, own.column.n, mine.step);
    KD_ROLLED
    for (; at + (BATCH - 1) * mine.step < own.end; at += BATCH * mine.step) {
        kd_f32x4 values[BATCH];
        KD_EACH (i, BATCH) {
            kd_wgmma_row_terms row = own.row_terms[at + i * mine.step];
            kd_i32x4 sums = sums_at(v, own, at + i * mine.step) - row.a_zero * own.b_sums;
            values[i] = kd_scale_quad(kd_to_floats(sums), row.a_scale, own.column.b_scale, own.column.bias);
        }
        if (out.act != KD_ACT_NONE)
            activate_batch(out.act, values);
        KD_EACH (i, BATCH)
            values[i] *= out.blend.alpha;
        if (out.residual.view.data)
            add_batch(&residual, values, own.m + at + (2 * BATCH - 1) * mine.step < out.m);
        if (mine.beside_products)
            kd_rest_until(began, at * args->row_clocks);
        store_batch(&c, values, mine.beside_products);
    }
    return at;
}

KD_INLINE void write_rows(variant v, const kd_wgmma_args *args, tile origin, rows mine, uint32_t splits) {
    KD_LOCAL const kd_wgmma_terms *terms = terms_of(args);
    kd_output out = kd_output_of(&args->grid, v.blocked);
    uint32_t left = kd_thread() * 4 % v.n, m = origin.m + mine.top;
    strip own = {mine.sheet + 4 * left,
                 terms->row + mine.top,
                 {origin.n + left, *(KD_LOCAL const kd_f32x4 *)&terms->b_scale[left],
                  *(KD_LOCAL const kd_f32x4 *)&terms->bias[left]},
                 *(KD_LOCAL const kd_i32x4 *)&terms->b_sum[left],
                 m,
                 kd_min_u32(mine.height, out.m - m)};
    if (own.column.n >= out.n || m >= out.m)
        return;
    if (splits > 1)
        gather_splits(v, args, own.quads, mine.first, mine.step, own.end);

    bool in_batches = !v.blocked && v.groups > 1 && out.stores_quads && out.c.view.dtype != KD_I32 &&
                      own.column.n + 4 <= out.n &&
                      !(terms->has_wide_zero[0] | terms->has_wide_zero[1] | terms->has_wide_zero[2]);
    KD_ROLLED
    for (int32_t at = in_batches ? write_batches(v, args, out, own, mine) : mine.first; at < own.end;
         at += mine.step) {
        kd_wgmma_row_terms row = own.row_terms[at];
        kd_i32x4 sums = sums_at(v, own, at);
        kd_finish_quad(out, m + at, own.column,
                       v.blocked ? (kd_f32x4)sums
                                 : kd_correct_quad(sums, row.a_zero, own.b_sums, kd_is_raw(out)),
                       row.a_scale);
    }
}

/* The helpers' last deed: after it, the terms of the last tile are there and the trays are free. */
KD_INLINE void helpers_finish(variant v) {
    kd_named_arrive(BARRIER_TERMS, v.groups * WARPGROUP + HELPERS);
}

/* The last tile goes through the idle stages. Each workgroup of a split writes a share of its rows. */
KD_INLINE void write_last(variant v, const kd_wgmma_args *args, share mine, tile origin,
                          const int32_t *sums) {
    enum { ROWS_AT_ONCE = WARPGROUP * 4 / KD_WGMMA_ROWS };
    kd_named_sync(BARRIER_TERMS, v.groups * WARPGROUP + HELPERS);
    lay_out(v, kd_tile_memory, v.m, sums);
    if (args->splits > 1)
        kd_cluster_sync();
    else
        kd_named_sync(BARRIER_SHEET, v.groups * WARPGROUP);
    int32_t first = kd_thread() * 4 / v.n * args->splits + mine.split;
    write_rows(v, args, origin, (rows){kd_tile_memory, 0, v.m, first, ROWS_AT_ONCE * args->splits},
               args->splits);
    if (args->splits * args->sharers > 1)
        kd_cluster_leave(); /* the others may still use this workgroup's shared memory */
}

#endif
