/* The one body of gemm_quant's tiled kernels. A module includes an MMA of tile/ and this file, then lists its
 * variants.
 *
 * A thread loads whole groups, and stores them in LDS as i8 with their scales beside them. So the MMA is the
 * same for every format, and a weight is unpacked once for all the tile's rows of a. */
#ifndef KD_GEMM_GPU_QUANT_TILED_H
#define KD_GEMM_GPU_QUANT_TILED_H

#include "gemm/gpu/quant/weights.h"
#include "gemm/gpu/tiled/epilogue.h"

enum { MOST_PASSES = 4 };

/* Given several blocks at once, ptxas loads so far ahead that it spills. */
#ifdef __NVPTX__
#define KD_UNROLL_BLOCKS KD_ROLLED
#else
#define KD_UNROLL_BLOCKS KD_UNROLL
#endif

/* Constant in each kernel. */
typedef struct quant_tile {
    kd_tile tile;
    int decoder, traits;
    int heights; /* in so many steps, a wave leaves out its lower rows if the tile has few */
} quant_tile;

/* A thread's registers, for each of its passes over the rows. */
typedef struct staged_groups {
    uint32_t a_offset[MOST_PASSES], first_group[MOST_PASSES];
    KD_GLOBAL const float *a_scales[MOST_PASSES];
    kd_planes planes[MOST_PASSES];
    uint32_t a[MOST_PASSES][KD_GROUP_WORDS];
    float a_scale[MOST_PASSES];
    kd_packed_group b[MOST_PASSES];
} staged_groups;

KD_INLINE int blocks_of(kd_tile tile) {
    return tile.k / KD_MMA_K;
}

KD_INLINE int threads_of(kd_tile tile) {
    return KD_TILE_THREADS(tile.m, tile.n, tile.rows, 4 * tile.vecs);
}

KD_INLINE int rows_per_pass(kd_tile tile) {
    return threads_of(tile) / blocks_of(tile);
}

KD_INLINE int passes_over(kd_tile tile, int rows) {
    return (rows + rows_per_pass(tile) - 1) / rows_per_pass(tile);
}

KD_INLINE uint32_t loader_row(kd_tile tile) {
    return kd_thread() / blocks_of(tile);
}

KD_INLINE uint32_t loader_block(kd_tile tile) {
    return kd_thread() % blocks_of(tile);
}

/* Where there are more threads than groups, whole waves have none. */
KD_INLINE bool loads_from(kd_tile tile, int rows) {
    return rows >= rows_per_pass(tile) || kd_readfirstlane(loader_row(tile)) < (uint32_t)rows;
}

KD_INLINE KD_LOCAL float *a_plane(quant_tile q, KD_LOCAL char *stage, int plane, uint32_t block) {
    return (KD_LOCAL float *)(stage + (q.tile.m + q.tile.n) * q.tile.k) +
           (plane * blocks_of(q.tile) + block) * q.tile.m;
}

KD_INLINE KD_LOCAL float *b_plane(quant_tile q, KD_LOCAL char *stage, int plane, uint32_t block) {
    return a_plane(q, stage, KD_QUANT_A_PLANES(q.traits), 0) + (plane * blocks_of(q.tile) + block) * q.tile.n;
}

KD_INLINE void open_loader(kd_tile tile, const kd_gemm_work *work, const kd_quant_inputs *in,
                           kd_tile_coord origin, staged_groups *staged) {
    KD_EACH (pass, passes_over(tile, tile.m)) {
        const uint32_t row =
            kd_min_u32(origin.m + loader_row(tile) + pass * rows_per_pass(tile), work->m - 1);
        staged->a_offset[pass] = row * (uint32_t)work->operand[KD_GEMM_A].row;
        staged->a_scales[pass] = (KD_GLOBAL const float *)in->a_scales.view.data + row * in->a_scales.row;
    }
    KD_EACH (pass, passes_over(tile, tile.n)) {
        staged->first_group[pass] =
            kd_first_group(work, origin.n + loader_row(tile) + pass * rows_per_pass(tile));
        staged->planes[pass] = in->planes;
    }
}

KD_INLINE void load_groups(quant_tile q, const kd_quant_inputs *in, uint32_t group, staged_groups *staged) {
    if (loads_from(q.tile, q.tile.n)) {
        KD_EACH (pass, passes_over(q.tile, q.tile.n))
            staged->b[pass] = kd_load_group_of(q.decoder, in->format, &staged->planes[pass],
                                               kd_group_in_row(staged->first_group[pass], group));
    }
    if (loads_from(q.tile, q.tile.m)) {
        KD_EACH (pass, passes_over(q.tile, q.tile.m)) {
            const uint32_t offset = staged->a_offset[pass] + group * KD_GROUP_WEIGHTS;
            kd_read_bytes(in->a.view.data + offset, KD_GROUP_WEIGHTS, staged->a[pass]);
            staged->a_scale[pass] = staged->a_scales[pass][group];
        }
    }
}

KD_INLINE void store_codes(kd_tile tile, KD_LOCAL char *lds, uint32_t stage, uint32_t row, int further,
                           const uint32_t *codes) {
    KD_EACH (half, 2)
        kd_lds_store_chunk(tile,
                           lds + kd_lds_offset(tile, stage, row, further,
                                               loader_block(tile) * KD_MMA_K + half * KD_CHUNK_BYTES),
                           kd_half_of_group(codes, half));
}

KD_INLINE void store_activations(quant_tile q, KD_LOCAL char *lds, uint32_t stage,
                                 const staged_groups *staged) {
    const int parts = KD_QUANT_PARTS(q.traits);
    KD_EACH (pass, passes_over(q.tile, q.tile.m)) {
        const uint32_t row = loader_row(q.tile) + pass * rows_per_pass(q.tile), block = loader_block(q.tile);
        // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): it loses count of the passes that were loaded
        const float scale = kd_round_scale(staged->a_scale[pass]);
        store_codes(q.tile, lds, stage, loader_row(q.tile), pass * rows_per_pass(q.tile), staged->a[pass]);
        a_plane(q, lds + stage, 0, block)[row] = scale;
        KD_EACH (part, q.traits & KD_MINIMUM ? parts : 0) {
            int32_t sum = 0;
            KD_EACH (half, 2 / parts)
                sum = kd_dot16(kd_half_of_group(staged->a[pass], part + half), KD_BYTE_ONES, sum);
            a_plane(q, lds + stage, 1 + part, block)[row] = (float)sum * scale;
        }
    }
}

KD_INLINE void store_weights(quant_tile q, KD_LOCAL char *lds, uint32_t stage, uint32_t group,
                             const staged_groups *staged) {
    const int parts = KD_QUANT_PARTS(q.traits);
    KD_EACH (pass, passes_over(q.tile, q.tile.n)) {
        const uint32_t row = loader_row(q.tile) + pass * rows_per_pass(q.tile), block = loader_block(q.tile);
        const kd_group weights =
            kd_unpack_group(q.decoder, staged->b[pass], kd_group_in_row(staged->first_group[pass], group));
        store_codes(q.tile, lds, stage, kd_lds_row_of_b(loader_row(q.tile)),
                    q.tile.m + pass * rows_per_pass(q.tile), weights.codes);
        KD_EACH (part, parts) {
            b_plane(q, lds + stage, part, block)[row] = weights.scale[part];
            if (q.traits & KD_MINIMUM)
                b_plane(q, lds + stage, parts + part, block)[row] = weights.minimum[part];
        }
    }
}

KD_INLINE void multiply_part(quant_tile q, KD_LOCAL char *lds, uint32_t stage, int block, int part,
                             bool with_minimums, kd_accumulator acc) {
    const kd_scaled_block scaled = {.index = block,
                                    .half = part,
                                    .halved = q.traits & KD_HALVES,
                                    .has_minimums = with_minimums,
                                    .fused = true,
                                    .a_scales = a_plane(q, lds + stage, 0, block),
                                    .b_scales = b_plane(q, lds + stage, part, block),
                                    .a_sums = a_plane(q, lds + stage, 1 + part, block),
                                    .b_minimums =
                                        b_plane(q, lds + stage, KD_QUANT_PARTS(q.traits) + part, block)};
    kd_mma_block(q.tile, lds, stage, scaled, acc);
}

KD_INLINE kd_stage_minimums minimums_of(quant_tile q, KD_LOCAL char *stage) {
    const int parts = KD_QUANT_PARTS(q.traits);
    return (kd_stage_minimums){a_plane(q, stage, 1, 0), b_plane(q, stage, parts, 0),
                               parts * blocks_of(q.tile)};
}

/* Only the tile's first `rows` count. */
KD_INLINE void multiply_stage(quant_tile q, KD_LOCAL char *lds, uint32_t stage, uint32_t rows,
                              kd_accumulator acc, kd_accumulator minimums) {
    const uint32_t parts = KD_QUANT_PARTS(q.traits), step = q.tile.m / q.heights;
    if (q.heights == 1 && rows < (uint32_t)q.tile.m && kd_readfirstlane(kd_acc_row(q.tile, 0)) >= rows)
        return;
    const bool by_block =
        q.traits & KD_MINIMUM && !kd_mma_takes_minimums(q.tile, (int)parts * blocks_of(q.tile));
    if (q.traits & KD_MINIMUM && !by_block)
        kd_mma_minimums(q.tile, minimums_of(q, lds + stage), minimums);
    KD_EACH (height, q.heights) {
        quant_tile upper = q;
        upper.tile.rows = q.tile.rows / q.heights * (height + 1);
        if (q.heights > 1 && (rows - 1) / step != (uint32_t)height)
            continue;
        KD_UNROLL_BLOCKS
        for (uint32_t part = 0; part < blocks_of(q.tile) * parts; part++)
            multiply_part(upper, lds, stage, (int)(part / parts), (int)(part % parts), by_block, acc);
    }
}

/* The residue of K, if there is one, comes first. Its groups past the end repeat the last, with a scale of 0.
 */
KD_INLINE void mainloop(quant_tile q, const kd_quant_inputs *in, kd_k_iterator iterator, uint32_t rows,
                        staged_groups *staged, KD_LOCAL char *lds, kd_accumulator acc) {
    const kd_tile tile = q.tile;
    const uint32_t groups = in->groups;
    uint32_t steps_left = (iterator.end - iterator.begin) / tile.k + (iterator.residue != 0), stage = 0;
    uint32_t group =
        (iterator.residue ? iterator.end : iterator.next) / KD_GROUP_WEIGHTS + loader_block(tile);
    if (!iterator.residue)
        kd_k_advance(tile, &iterator);
    load_groups(q, in, kd_min_u32(group, groups - 1), staged);
    if (group >= groups) {
        group = groups - 1;
        KD_EACH (pass, passes_over(tile, tile.m))
            staged->a_scale[pass] = 0;
    }
    kd_accumulator minimums;
    kd_clear_accumulator(tile, minimums);
    KD_ROLLED
    do {
        if (tile.stages == 1)
            kd_barrier();
        if (loads_from(tile, tile.m))
            store_activations(q, lds, stage, staged);
        if (loads_from(tile, tile.n))
            store_weights(q, lds, stage, group, staged);
        kd_barrier();
        if (--steps_left) {
            group = iterator.next / KD_GROUP_WEIGHTS + loader_block(tile);
            load_groups(q, in, group, staged);
            kd_k_advance(tile, &iterator);
        }
        multiply_stage(q, lds, stage, rows, acc, KD_MINIMUMS_APART ? minimums : acc);
        stage ^= (tile.stages - 1) * KD_QUANT_STAGE_BYTES(tile.m, tile.n, tile.k, q.traits);
    } while (steps_left);
    if (KD_MINIMUMS_APART && q.traits & KD_MINIMUM) {
        KD_EACH_ACC (i, j, tile)
            acc[i][j] = (kd_i32x4)((kd_f32x4)acc[i][j] + (kd_f32x4)minimums[i][j]);
    }
}

KD_INLINE void tiled_gemm(const kd_gemm_grid_args *args, quant_tile q, KD_LOCAL char *lds) {
    const kd_gemm_work *work = &args->work;
    const kd_tile_coord origin =
        kd_schedule_tile(q.tile, args->tiles_m, args->tiles_n, args->partials.splits);
    const kd_quant_inputs in = kd_quant_inputs_of(work);
    staged_groups staged;
    open_loader(q.tile, work, &in, origin, &staged);
    kd_accumulator acc;
    kd_clear_accumulator(q.tile, acc);
    kd_pdl_sync();
    mainloop(q, &in, kd_k_iterator_of(q.tile, origin, work->k, args->split_length), q.tile.m, &staged, lds,
             acc);
    if (args->partials.data)
        kd_store_partials(args, q.tile, origin, NULL, acc);
    else
        kd_store_tile(args, q.tile, origin, acc);
}

/* `lds_declaration` declares `lds`, of at least STAGES * STAGE_BYTES. */
#define KD_QUANT_TILE_KERNEL(symbol, type, body, heights, decoder, m, n, k, rows, columns, groups, stages, \
                             lds_declaration)                                                              \
    KD_KERNEL(symbol, KD_TILE_THREADS(m, n, rows, columns),                                                \
              KD_TRAITS_##decoder == KD_BOTH ? ((groups) + 1) / 2 : (groups), type) {                      \
        enum { STAGE_BYTES = KD_QUANT_STAGE_BYTES(m, n, k, KD_TRAITS_##decoder), STAGES = (stages) };      \
        _Static_assert(STAGE_BYTES % KD_BANK_BYTES == 0, "a stage is whole lines of the swizzle");         \
        _Static_assert(((m) > (n) ? (m) : (n)) * (k) / KD_MMA_K <=                                         \
                           MOST_PASSES * KD_TILE_THREADS(m, n, rows, columns),                             \
                       "a thread's arrays must hold its part");                                            \
        const int unit = kd_mma_unit(KD_MMA_K / KD_QUANT_PARTS(KD_TRAITS_##decoder));                      \
        lds_declaration;                                                                                   \
        body(args,                                                                                         \
             (quant_tile){{m, n, k, rows, (columns) / 4, unit, STAGES, true},                              \
                          KD_DECODER_##decoder,                                                            \
                          KD_TRAITS_##decoder,                                                             \
                          heights},                                                                        \
             lds);                                                                                         \
    }

#define KD_QUANT_TILED_KERNEL(decoder, name, ...)                                                  \
    KD_QUANT_TILE_KERNEL(gemm_quant_##name##_##decoder, kd_gemm_grid_args, tiled_gemm, 1, decoder, \
                         __VA_ARGS__)

/* Two stages, where 64 KiB hold those of all the workgroups. */
#define KD_STAGES_THAT_FIT(groups) (2 * STAGE_BYTES * (groups) <= 64 << 10 ? 2 : 1)
#define KD_STATIC_LDS(bytes) KD_SHARED char lds[bytes] __attribute__((aligned(KD_BANK_BYTES)))

#define KD_QUANT_TILED(name, m, n, k, rows, columns, groups)                                      \
    KD_FEW_DECODERS(KD_QUANT_TILED_KERNEL, name, m, n, k, rows, columns, KD_TILED_GROUPS(groups), \
                    KD_STAGES_THAT_FIT(groups), KD_STATIC_LDS(STAGES *STAGE_BYTES))

#endif
