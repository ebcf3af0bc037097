/* The passes around the experts' tiles: a sort of the pairs by expert before them, and the weighted
 * sum over a token's slots after them. */
#include "arch/scan.h"
#include "gemm/gpu/experts/pairs.h"

KD_INLINE kd_pair pair_numbered(const kd_experts_work *work, uint32_t number) {
    return (kd_pair){number / work->slots, number % work->slots};
}

KD_INLINE kd_pair add_pairs(const kd_experts_work *work, kd_pair pair, kd_pair step) {
    const uint32_t slot = pair.slot + step.slot, carry = slot >= work->slots;
    return (kd_pair){pair.token + step.token + carry, carry ? slot - work->slots : slot};
}

/* A workgroup to an expert. Its threads take the pairs in turn, so that their loads coalesce. */
KD_KERNEL(group_pairs, KD_GROUPING_THREADS, 1, kd_expert_tile_args) {
    KD_SHARED uint32_t totals[KD_GROUPING_THREADS / KD_WAVE];
    const kd_experts_work *work = &args->work;
    const uint32_t expert = kd_group_x(), height = args->tile_m, pairs = (uint32_t)work->m * work->slots;
    const uint32_t count = (pairs + KD_GROUPING_THREADS - 1 - kd_thread()) / KD_GROUPING_THREADS;
    const kd_pair start = pair_numbered(work, kd_thread()), step = pair_numbered(work, KD_GROUPING_THREADS);
    kd_pdl_sync();

    uint32_t lower = 0, own = 0;
    kd_pair pair = start;
    _Pragma("unroll 8") for (uint32_t i = 0; i < count; i++, pair = add_pairs(work, pair, step)) {
        const uint32_t other = kd_expert_of(work, pair);
        lower += other < expert;
        own += other == expert;
    }
    const uint32_t earlier = kd_scan_workgroup(lower, KD_GROUPING_THREADS, totals).total;
    const kd_scan rows = kd_scan_workgroup(own, KD_GROUPING_THREADS, totals);
    const uint32_t first = kd_first_tile_of_group(expert, earlier, height);
    const uint32_t tiles = kd_first_tile_of_group(expert + 1, earlier + rows.total, height) - first;

    KD_ROLLED
    for (uint32_t tile = kd_thread(); tile < tiles; tile += KD_GROUPING_THREADS) {
        const uint32_t left = rows.total - kd_min_u32(tile * height, rows.total);
        args->table.tiles[first + tile] = (kd_group_tile){expert, kd_min_u32(left, height)};
    }
    pair = start;
    KD_ROLLED
    for (uint32_t done = 0; done < own; pair = add_pairs(work, pair, step))
        if (kd_expert_of(work, pair) == expert)
            args->table.rows[first * height + rows.before + done++] = kd_pack_pair(pair);
}

/* A vec4 to a thread. Grid y runs over the tokens. */
KD_KERNEL(mix_slots, KD_MIXING_THREADS, 1, kd_expert_tile_args) {
    const kd_experts_work *work = &args->work;
    const uint32_t n = 4 * (kd_group_x() * KD_MIXING_THREADS + kd_thread());
    const kd_pair token = {kd_group_y()};
    kd_pdl_sync();
    if (n >= work->n)
        return;
    kd_f32x4 sum = 0;
    _Pragma("unroll 4") for (kd_pair pair = token; pair.slot < work->slots; pair.slot++) {
        const kd_f32x4 product = *(KD_GLOBAL const kd_f32x4 *)kd_float_of_pair(args->products, pair, n);
        sum = kd_fma_vec4(*kd_float_of_pair(work->mix, pair, 0), product, sum);
    }
    if (work->residual.data)
        sum += *(KD_GLOBAL const kd_f32x4 *)kd_float_of_pair(work->residual, token, n);
    *(KD_GLOBAL kd_f32x4 *)kd_float_of_pair(work->c, token, n) = sum;
}
