/* gemm_experts and gemm_glu in tiles, for KD_I8_ROWS. The mainloop scales nothing. */
#ifndef KD_GEMM_GPU_EXPERTS_TILED_I8_H
#define KD_GEMM_GPU_EXPERTS_TILED_I8_H

#include "gemm/gpu/experts/accumulator.h"

enum { MOST_I8_PASSES = 4 };

/* A thread's chunk of one operand, in each of its passes over the rows. */
typedef struct i8_loader {
    KD_GLOBAL const char *base[MOST_I8_PASSES];
    uint32_t offset[MOST_I8_PASSES];
    kd_i32x4 staged[MOST_I8_PASSES];
} i8_loader;

KD_INLINE int i8_pass_rows(kd_tile tile) {
    return KD_TILE_THREADS(tile.m, tile.n, tile.rows, 4 * tile.vecs) / kd_chunks_per_row(tile);
}

KD_INLINE int i8_passes(kd_tile tile, int rows) {
    return rows / i8_pass_rows(tile);
}

KD_INLINE uint32_t i8_loader_row(kd_tile tile) {
    return kd_thread() / kd_chunks_per_row(tile);
}

KD_INLINE uint32_t i8_loader_k(kd_tile tile) {
    return kd_thread() % kd_chunks_per_row(tile) * KD_CHUNK_BYTES;
}

KD_INLINE i8_loader open_a(kd_tile tile, const kd_expert_tile_args *args, kd_grouped_tile at) {
    i8_loader a = {0};
    KD_EACH (pass, i8_passes(tile, tile.m)) {
        const kd_pair pair = kd_pair_in_tile(args, at, i8_loader_row(tile) + pass * i8_pass_rows(tile));
        a.base[pass] = args->work.a.data;
        a.offset[pass] = (uint32_t)kd_offset_of_pair(args->work.a, pair);
    }
    return a;
}

KD_INLINE i8_loader open_weights(kd_tile tile, const kd_experts_work *work, kd_grouped_tile at) {
    const kd_expert_rows weights = work->plane[KD_PLANE_CODES];
    i8_loader b = {0};
    KD_EACH (pass, i8_passes(tile, tile.n)) {
        const uint32_t column = i8_loader_row(tile) + pass * i8_pass_rows(tile);
        b.base[pass] = kd_rows_of_expert(weights, at.group, pass >= i8_passes(tile, tile.n) / 2);
        b.offset[pass] = kd_weight_row_in_tile(work, tile, at, column) * (uint32_t)weights.row;
    }
    return b;
}

KD_INLINE void load_chunks(i8_loader *loader, int passes, uint32_t k) {
    KD_EACH (pass, passes)
        loader->staged[pass] = kd_load_chunk(loader->base[pass] + (loader->offset[pass] + k));
}

KD_INLINE void store_chunks(kd_tile tile, const i8_loader *loader, int passes, KD_LOCAL char *lds,
                            uint32_t row, int top) {
    KD_EACH (pass, passes) {
        const uint32_t at = kd_lds_offset(tile, 0, row, top + pass * i8_pass_rows(tile), i8_loader_k(tile));
        kd_lds_store_chunk(tile, lds + at, loader->staged[pass]);
    }
}

/* The last step comes first, since it may be short. Its chunks past the end repeat the last, and are zero in
 * a. */
KD_INLINE void i8_mainloop(kd_tile tile, uint32_t length, i8_loader a, i8_loader b, KD_LOCAL char *lds,
                           kd_accumulator acc) {
    const int a_passes = i8_passes(tile, tile.m), b_passes = i8_passes(tile, tile.n);
    const uint32_t last = (length - 1) / tile.k * tile.k, own = i8_loader_k(tile);
    load_chunks(&a, a_passes, kd_min_u32(last + own, length - KD_CHUNK_BYTES));
    load_chunks(&b, b_passes, kd_min_u32(last + own, length - KD_CHUNK_BYTES));
    KD_EACH (pass, a_passes)
        a.staged[pass] = last + own < length ? a.staged[pass] : 0;
    KD_ROLLED
    for (uint32_t next = 0; next <= last; next += tile.k) {
        store_chunks(tile, &a, a_passes, lds, i8_loader_row(tile), 0);
        store_chunks(tile, &b, b_passes, lds, kd_lds_row_of_b(i8_loader_row(tile)), tile.m);
        kd_barrier();
        if (next < last) {
            load_chunks(&a, a_passes, next + own);
            load_chunks(&b, b_passes, next + own);
        }
        kd_mma(tile, lds, 0, 0, tile.k / KD_MMA_K, acc);
        kd_barrier();
    }
}

KD_INLINE void scale_sums(kd_tile tile, const kd_expert_tile_args *args, kd_grouped_tile at,
                          kd_accumulator acc) {
    const kd_experts_work *work = &args->work;
    KD_EACH (j, tile.vecs) {
        const uint32_t column = kd_acc_column(tile, j);
        kd_f32x4 scales;
        KD_EACH (i, 4)
            scales[i] = kd_row_scale(work, at.group, column >= (uint32_t)tile.n / 2,
                                     kd_weight_row_in_tile(work, tile, at, column + i));
        KD_EACH (i, tile.rows) {
            const float a_scale = kd_pair_scale(work, kd_pair_in_tile(args, at, kd_acc_row(tile, i)));
            acc[i][j] = (kd_i32x4)(kd_to_floats(acc[i][j]) * a_scale * scales);
        }
    }
}

KD_INLINE void expert_i8_tile(const kd_expert_tile_args *args, kd_tile tile, KD_LOCAL char *lds) {
    const kd_experts_work *work = &args->work;
    const kd_grouped_tile at = kd_schedule_expert_tile(args, tile);
    if (!at.rows)
        return;
    kd_accumulator acc;
    kd_clear_accumulator(tile, acc);
    if (at.group < work->experts) {
        i8_mainloop(tile, work->k, open_a(tile, args, at), open_weights(tile, work, at), lds, acc);
        scale_sums(tile, args, at, acc);
    }
    kd_store_expert_accumulator(tile, args, at, acc, lds);
}

#define KD_EXPERT_I8_TILED(name, m, n, k, rows, columns, groups)                                       \
    KD_KERNEL(gemm_experts_##name##_i8, KD_TILE_THREADS(m, n, rows, columns), KD_TILED_GROUPS(groups), \
              kd_expert_tile_args) {                                                                   \
        enum { PASS_ROWS = KD_TILE_THREADS(m, n, rows, columns) * KD_CHUNK_BYTES / (k) };              \
        _Static_assert((m) % PASS_ROWS == 0 && (n) / 2 % PASS_ROWS == 0,                               \
                       "a pass lies within a, the gate or up");                                        \
        _Static_assert((m) <= (n) && (n) <= MOST_I8_PASSES * PASS_ROWS,                                \
                       "a thread's arrays must hold its part");                                        \
        KD_SHARED char lds[KD_EXPERT_LDS_BYTES(m, n, KD_STAGE_BYTES(m, n, k, false))]                  \
            __attribute__((aligned(KD_BANK_BYTES)));                                                   \
        expert_i8_tile(args, (kd_tile){m, n, k, rows, (columns) / 4, kd_mma_unit(k), 1}, lds);         \
    }

#endif
