/* gemm_experts and gemm_glu in tiles, on gemm_quant's mainloop. */
#ifndef KD_GEMM_GPU_EXPERTS_TILED_H
#define KD_GEMM_GPU_EXPERTS_TILED_H

#include "gemm/gpu/experts/tiled_i8.h"
#include "gemm/gpu/quant/tiled.h"

/* A wave loads from one half in each pass, so its planes stay in scalar registers. */
KD_INLINE bool loads_second_half(kd_tile tile, int pass) {
    if (rows_per_pass(tile) <= tile.n / 2)
        return pass * rows_per_pass(tile) >= tile.n / 2;
    return kd_readfirstlane(loader_row(tile)) >= (uint32_t)tile.n / 2;
}

KD_INLINE void open_expert_loader(kd_tile tile, const kd_expert_tile_args *args, kd_grouped_tile at,
                                  staged_groups *staged) {
    const kd_experts_work *work = &args->work;
    KD_EACH (pass, passes_over(tile, tile.m)) {
        const kd_pair pair = kd_pair_in_tile(args, at, loader_row(tile) + pass * rows_per_pass(tile));
        staged->a_offset[pass] = (uint32_t)kd_offset_of_pair(work->a, pair);
        staged->a_scales[pass] = kd_float_of_pair(work->a_scale, pair, 0);
    }
    KD_EACH (pass, passes_over(tile, tile.n)) {
        const uint32_t column = loader_row(tile) + pass * rows_per_pass(tile);
        staged->first_group[pass] = kd_first_group_in_tile(work, tile, at, column);
        staged->planes[pass] = kd_planes_of_expert(work, at.group, loads_second_half(tile, pass));
    }
}

KD_INLINE void expert_tile(const kd_expert_tile_args *args, quant_tile q, KD_LOCAL char *lds) {
    const kd_experts_work *work = &args->work;
    const kd_tile tile = q.tile;
    const kd_grouped_tile at = kd_schedule_expert_tile(args, tile);
    if (!at.rows)
        return;
    kd_accumulator acc;
    kd_clear_accumulator(tile, acc);
    if (at.group < work->experts) {
        const kd_quant_inputs in = {
            .a = {{work->a.data}}, .format = work->format, .groups = work->k / KD_GROUP_WEIGHTS};
        staged_groups staged;
        open_expert_loader(tile, args, at, &staged);
        mainloop(q, &in, kd_k_iterator_of(tile, at.origin, work->k, work->k), at.rows, &staged, lds, acc);
        kd_barrier();
    }
    kd_store_expert_accumulator(tile, args, at, acc, lds);
}

#define KD_EXPERT_TILED_KERNEL(decoder, heights, name, ...)                                          \
    KD_QUANT_TILE_KERNEL(gemm_experts_##name##_##decoder, kd_expert_tile_args, expert_tile, heights, \
                         decoder, __VA_ARGS__)

#define KD_EXPERT_TILED(name, m, n, k, rows, columns, groups)                                         \
    KD_EXPERT_I8_TILED(name, m, n, k, rows, columns, groups)                                          \
    KD_FEW_DECODERS(KD_EXPERT_TILED_KERNEL, 1, name, m, n, k, rows, columns, KD_TILED_GROUPS(groups), \
                    KD_STAGES_THAT_FIT(groups),                                                       \
                    KD_STATIC_LDS(KD_EXPERT_LDS_BYTES(m, n, STAGES *STAGE_BYTES)))

#endif
