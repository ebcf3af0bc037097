/* How a tile of gemm_experts or gemm_glu finds its rows, which are pairs of one expert, and its columns. */
#ifndef KD_GEMM_GPU_EXPERTS_PAIRS_H
#define KD_GEMM_GPU_EXPERTS_PAIRS_H

#include "gemm/gpu/experts/variants.h"
#include "tile/scheduler.h"

KD_INLINE uint32_t kd_pack_pair(kd_pair pair) {
    return pair.token << KD_SLOT_BITS | pair.slot;
}

/* The group is the expert. The table is the previous kernel's work, so this waits for that. */
KD_INLINE kd_grouped_tile kd_schedule_expert_tile(const kd_expert_tile_args *args, kd_tile tile) {
    kd_pdl_sync();
    return kd_schedule_grouped_tile(tile, args->table, (uint32_t)args->work.m, args->tiles_m, args->tiles_n);
}

/* Rows past the tile's end repeat the last. */
KD_INLINE kd_pair kd_pair_in_tile(const kd_expert_tile_args *args, kd_grouped_tile at, uint32_t row) {
    const uint32_t index = at.origin.m + kd_min_u32(row, at.rows - 1);
    if (!args->table.rows)
        return (kd_pair){index};
    const uint32_t packed = args->table.rows[index];
    return (kd_pair){packed >> KD_SLOT_BITS, packed % (1 << KD_SLOT_BITS)};
}

/* In gemm_glu, the first half of a tile's columns are the gate's, and the second half the same ones of up.
 * Columns past the end repeat the last. */
KD_INLINE uint32_t kd_weight_row_in_tile(const kd_experts_work *work, kd_tile tile, kd_grouped_tile at,
                                         uint32_t column) {
    const uint32_t n = work->gated ? at.origin.n / 2 + column % (tile.n / 2) : at.origin.n + column;
    return kd_min_u32(n, work->n - 1);
}

KD_INLINE uint32_t kd_first_group_in_tile(const kd_experts_work *work, kd_tile tile, kd_grouped_tile at,
                                          uint32_t column) {
    return kd_weight_row_in_tile(work, tile, at, column) * work->row_groups;
}

#endif
