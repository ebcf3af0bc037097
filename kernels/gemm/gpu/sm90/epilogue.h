/* The epilogue of the wgmma kernels. Accumulators go to an epilogue buffer in shared memory, as rows of c. A
 * thread then keeps to four columns, so that stores fill whole lines and the epilogue stays rolled. The
 * split-K reduction reads the buffers of the whole cluster, and needs no workspace. */
#ifndef KD_GEMM_GPU_SM90_EPILOGUE_H
#define KD_GEMM_GPU_SM90_EPILOGUE_H

#include "gemm/gpu/sm90/batch.h"
#include "gemm/gpu/sm90/kernel.h"

enum { BARRIER_OPERANDS = 1, BARRIER_CONSUMERS, BARRIER_EPILOGUE_WARPS };

KD_INLINE KD_LOCAL kd_wgmma_operands *staged_operands(const kd_wgmma_args *args) {
    return (KD_LOCAL kd_wgmma_operands *)(kd_dynamic_shared + args->operands_at);
}

/* Lower tiles leave a thread too few rows. */
KD_INLINE bool writes_batches(variant v) {
    return !v.blocked && v.m >= 48;
}

/* An epilogue thread's part of one operand. */
typedef struct operand_loads {
    kd_scalars of;
    kd_scalar_bits bits[KD_WGMMA_TALLEST / EPILOGUE_THREADS + 1];
} operand_loads;

KD_INLINE operand_loads load_operand(const kd_gemm_work *work, enum kd_gemm_operand which, uint32_t first,
                                     int length, uint32_t end) {
    operand_loads loads = {kd_scalars_of(work, which)};
    KD_GLOBAL const char *at[KD_WGMMA_TALLEST / EPILOGUE_THREADS + 1];
    int count = (length + EPILOGUE_THREADS - 1) / EPILOGUE_THREADS;
    KD_EACH (i, count)
        at[i] = loads.of.data +
                kd_min_u32(first + i * EPILOGUE_THREADS + epilogue_thread(), end - 1) * loads.of.row_bytes;
    kd_load_scalars(loads.of, at, count, loads.bits);
    return loads;
}

KD_INLINE float float_of(operand_loads loads, int i) {
    return kd_scalar_float(loads.of, &loads.bits[i]);
}

KD_INLINE int32_t int_of(operand_loads loads, int i) {
    return kd_scalar_int(&loads.bits[i]);
}

/* An epilogue thread's part of a tile's operands. Block scales are applied already. */
typedef struct tile_operands {
    operand_loads a_scale, a_zero, b_scale, b_sum, bias;
} tile_operands;

KD_INLINE tile_operands load_operands(variant v, const kd_gemm_work *work, tile origin) {
    int rows = v.blocked ? 0 : v.m, columns = v.blocked ? 0 : v.n;
    return (tile_operands){load_operand(work, KD_GEMM_A_SCALE, origin.m, rows, work->m),
                           load_operand(work, KD_GEMM_A_ZERO, origin.m, rows, work->m),
                           load_operand(work, KD_GEMM_B_SCALE, origin.n, columns, work->n),
                           load_operand(work, KD_GEMM_B_SUM, origin.n, columns, work->n),
                           load_operand(work, KD_GEMM_BIAS, origin.n, v.n, work->n)};
}

/* The epilogue warps do this, so that no MMA ever waits for one of these loads. */
KD_INLINE void stage_operands(variant v, const kd_wgmma_args *args, tile_operands loaded) {
    KD_LOCAL kd_wgmma_operands *operands = staged_operands(args);
    KD_UNROLL
    for (int i = 0; i * EPILOGUE_THREADS < KD_WGMMA_TALLEST; i++) {
        int32_t at = i * EPILOGUE_THREADS + epilogue_thread();
        if (i * EPILOGUE_THREADS < v.m && at < v.m)
            operands->row[at] =
                (kd_wgmma_row_operands){float_of(loaded.a_scale, i), int_of(loaded.a_zero, i)};
        if (i * EPILOGUE_THREADS < v.n && at < v.n) {
            operands->b_scale[at] = float_of(loaded.b_scale, i);
            operands->bias[at] = float_of(loaded.bias, i);
            operands->b_sum[at] = int_of(loaded.b_sum, i);
        }
    }
    if (writes_batches(v)) {
        bool wide = false;
        KD_EACH (i, (v.m + EPILOGUE_THREADS - 1) / EPILOGUE_THREADS)
            wide |= !kd_fits_i8(int_of(loaded.a_zero, i));
        wide = kd_any_lane(wide);
        if (kd_lane() == 0)
            operands->has_wide_zero[epilogue_thread() / KD_WAVE] = wide;
    }
}

/* A buffer with `height` rows of a tile from `top` on. A thread writes first, first + step, ... */
typedef struct rows {
    KD_LOCAL const char *buffer;
    int32_t top, height, first, step;
    bool overlapped; /* with the next tile's mainloop, which needs the memory system more */
} rows;

/* The split-K reduction of a thread's vec4, in a fixed order, into its own workgroup's buffer. */
KD_INLINE void reduce_splits(variant v, const kd_wgmma_args *args, KD_LOCAL const char *vecs, int32_t at,
                             int32_t step, int32_t end) {
    enum { ROWS = 2, PEERS = 4 }; /* whose loads are in flight together */
    int pitch = KD_WGMMA_PITCH(v.consumers);
    uint32_t splits = args->splits, multicast_rank = kd_group_x() & (args->multicast - 1);
    KD_ROLLED
    for (; at < end; at += ROWS * step) {
        kd_i32x4 acc[ROWS] = {0};
        KD_ROLLED
        for (uint32_t peer = 0; peer < splits; peer += PEERS) {
            kd_i32x4 parts[ROWS * PEERS] = {0};
            KD_EACH (i, ROWS * PEERS)
                if (at + i / PEERS * step < end && peer + i % PEERS < splits)
                    parts[i] = kd_peer_load_16(
                        kd_peer_address(kd_address_of(vecs) + (at + i / PEERS * step) * pitch,
                                        (peer + i % PEERS) * args->multicast + multicast_rank));
            KD_EACH (i, ROWS * PEERS)
                acc[i / PEERS] = v.blocked ? (kd_i32x4)((kd_f32x4)acc[i / PEERS] + (kd_f32x4)parts[i])
                                           : acc[i / PEERS] + parts[i];
        }
        KD_EACH (i, ROWS)
            if (at + i * step < end)
                *(KD_LOCAL kd_i32x4 *)(vecs + (at + i * step) * pitch) = acc[i];
    }
}

/* A thread's four columns of a buffer. */
typedef struct strip {
    KD_LOCAL const char *vecs;
    KD_LOCAL const kd_wgmma_row_operands *row_operands;
    kd_columns column;
    kd_i32x4 b_sums;
    uint32_t m;  /* of the buffer's first row */
    int32_t end; /* its rows that lie inside c */
} strip;

KD_INLINE kd_i32x4 acc_at(variant v, strip own, int32_t row) {
    return *(KD_LOCAL const kd_i32x4 *)(own.vecs + row * KD_WGMMA_PITCH(v.consumers));
}

KD_INLINE kd_f32x4 dequantized_at(variant v, strip own, int32_t row) {
    const kd_wgmma_row_operands of_row = own.row_operands[row];
    const kd_i32x4 acc = acc_at(v, own, row) - of_row.a_zero * own.b_sums;
    return kd_dequantize_vec4(kd_to_floats(acc), of_row.a_scale, own.column.b_scale, own.column.bias);
}

/* All workgroups end a tile at about the same time, and at full speed their stores would hold up the loads of
 * the next. So overlapped stores are paced to last as long as the mainloop, and marked as streaming. */
KD_INLINE void pace(const kd_wgmma_args *args, rows mine, uint32_t began, int32_t row) {
    if (mine.overlapped)
        kd_sleep_until(began, row * args->row_clocks);
}

/* Without an activation or a residual. Where K is short, these stores bound the kernel, and a warp's
 * latencies bound them, so a turn takes as many rows as registers allow. */
KD_INLINE void write_plainly(variant v, const kd_wgmma_args *args, kd_epilogue out, strip own, rows mine) {
    enum { ROWS = 6 };
    uint32_t began = kd_clock();
    cursor c = cursor_at(out.c, own.m + mine.first, own.column.n, mine.step);
    int32_t left = (own.end - mine.first + mine.step - 1) / mine.step;
    KD_ROLLED
    for (int32_t at = mine.first; left > 0; at += ROWS * mine.step, left -= ROWS) {
        kd_f32x4 values[ROWS];
        KD_EACH (i, ROWS)
            values[i] = dequantized_at(v, own, kd_min_u32(at + i * mine.step, own.end - 1)) * out.blend.alpha;
        pace(args, mine, began, at);
        store_batch(&c, values, ROWS, left, mine.overlapped);
    }
}

/* Writes the thread's rows as far as they make whole batches, and returns the next. */
KD_INLINE int32_t write_batches(variant v, const kd_wgmma_args *args, kd_epilogue out, strip own, rows mine) {
    int32_t at = mine.first;
    uint32_t began = kd_clock();
    cursor c = cursor_at(out.c, own.m + at, own.column.n, mine.step);
    cursor residual = cursor_at(out.residual, own.m + at, own.column.n, mine.step);
    KD_ROLLED
    for (; at + (BATCH - 1) * mine.step < own.end; at += BATCH * mine.step) {
        kd_f32x4 values[BATCH];
        KD_EACH (i, BATCH)
            values[i] = dequantized_at(v, own, at + i * mine.step);
        if (out.act != KD_ACT_NONE)
            activate_batch(out, values);
        KD_EACH (i, BATCH)
            values[i] *= out.blend.alpha;
        if (out.residual.view.data)
            add_batch(&residual, values, own.m + at + (2 * BATCH - 1) * mine.step < out.m);
        pace(args, mine, began, at);
        store_batch(&c, values, BATCH, BATCH, mine.overlapped);
    }
    return at;
}

KD_INLINE void write_rows(variant v, const kd_wgmma_args *args, tile origin, rows mine, uint32_t splits) {
    KD_LOCAL const kd_wgmma_operands *operands = staged_operands(args);
    kd_epilogue out = kd_epilogue_of(&args->grid, v.blocked);
    uint32_t left = kd_thread() * 4 % v.n, m = origin.m + mine.top;
    strip own = {mine.buffer + 4 * left,
                 operands->row + mine.top,
                 {origin.n + left, *(KD_LOCAL const kd_f32x4 *)&operands->b_scale[left],
                  *(KD_LOCAL const kd_f32x4 *)&operands->bias[left]},
                 *(KD_LOCAL const kd_i32x4 *)&operands->b_sum[left],
                 m,
                 kd_min_u32(mine.height, out.m - m)};
    if (own.column.n >= out.n || m >= out.m)
        return;
    if (splits > 1)
        reduce_splits(v, args, own.vecs, mine.first, mine.step, own.end);

    /* Batches correct for zero points in 32 bits. */
    bool in_batches = writes_batches(v) && out.stores_vec4 && out.c.view.dtype != KD_I32 &&
                      own.column.n + 4 <= out.n &&
                      !(operands->has_wide_zero[0] | operands->has_wide_zero[1] | operands->has_wide_zero[2]);
    if (in_batches && is_alone(v) && splits == 1 && out.act == KD_ACT_NONE && !out.residual.view.data) {
        write_plainly(v, args, out, own, mine);
        return;
    }
    KD_ROLLED
    for (int32_t at = in_batches ? write_batches(v, args, out, own, mine) : mine.first; at < own.end;
         at += mine.step) {
        kd_wgmma_row_operands row = own.row_operands[at];
        kd_i32x4 acc = acc_at(v, own, at);
        kd_epilogue_vec4(out, m + at, own.column,
                         v.blocked ? (kd_f32x4)acc
                                   : kd_correct_vec4(acc, row.a_zero, own.b_sums, kd_is_raw(out)),
                         row.a_scale);
    }
}

/* Tells the consumers that the last tile's operands are staged, and that the buffers are free. */
KD_INLINE void signal_operands_staged(variant v) {
    kd_named_arrive(BARRIER_OPERANDS, v.consumers * KD_WARPGROUP + EPILOGUE_THREADS);
}

/* The last tile goes through the idle stages. Each workgroup of a split writes a part of its rows. */
KD_INLINE void write_last_tile(variant v, const kd_wgmma_args *args, assignment mine, tile origin,
                               const int32_t *acc) {
    enum { ROWS_AT_ONCE = KD_WARPGROUP * 4 / KD_WGMMA_ROWS };
    kd_named_sync(BARRIER_OPERANDS, v.consumers * KD_WARPGROUP + EPILOGUE_THREADS);
    kd_wgmma_store(kd_dynamic_shared, KD_WGMMA_PITCH(v.consumers), v.m, acc);
    if (args->splits > 1)
        kd_cluster_sync();
    else
        kd_named_sync(BARRIER_CONSUMERS, v.consumers * KD_WARPGROUP);
    int32_t first = kd_thread() * 4 / v.n * args->splits + mine.split;
    write_rows(v, args, origin, (rows){kd_dynamic_shared, 0, v.m, first, ROWS_AT_ONCE * args->splits},
               args->splits);
}

#endif
