/* The int8 GEMM with row scales on sm_90. Workgroups of large tiles persist, and hand each tile but their
 * last to the helpers, which write it out during the next tile's products. The tray holds half a tile; the
 * other half waits in registers. */
#include "gemm/gpu/sm90/epilogue.h"

enum { MULTIPLIER_REGISTERS = 208, OTHER_REGISTERS = 88 };

KD_INLINE int part_height(variant v, int part) {
    return part ? v.m - KD_WGMMA_TRAY_ROWS(v.m) : KD_WGMMA_TRAY_ROWS(v.m);
}

KD_INLINE void hand_over(variant v, const kd_wgmma_args *args, int part, const int32_t *sums) {
    kd_mbarrier_wait(empty_barrier(args, args->stages), part ^ 1);
    lay_out(v, trays(v, args), part_height(v, part), sums);
    kd_mbarrier_arrive_here(full_barrier(args, args->stages));
}

KD_INLINE void help(variant v, const kd_wgmma_args *args, share mine) {
    KD_ROLLED
    for (uint32_t unit = mine.first_unit;; unit += args->clusters) {
        tile origin = tile_of(v, args, mine, unit);
        fetch_terms(v, args, origin);
        if (is_last(v, args, unit))
            break;
        kd_named_sync(BARRIER_HELPERS, HELPERS);
        KD_ROLLED
        for (int part = 0; part < 2; part++) {
            kd_mbarrier_wait(full_barrier(args, args->stages), part);
            write_rows(v, args, origin,
                       (rows){trays(v, args), part * part_height(v, 0), part_height(v, part),
                              helper_thread() / KD_WAVE, HELPER_WARPS, .beside_products = true},
                       1);
            kd_mbarrier_arrive_here(empty_barrier(args, args->stages));
        }
        kd_named_sync(BARRIER_HELPERS, HELPERS);
    }
    helpers_finish(v);
}

KD_INLINE void multiply(variant v, const kd_wgmma_args *args, share mine, uint32_t group) {
    int32_t waiting[KD_WGMMA_TALLEST / 4] = {0};
    ring at = {0, 0};
    KD_ROLLED
    for (uint32_t unit = mine.first_unit;; unit += args->clusters) {
        int32_t sums[KD_WGMMA_TALLEST / 2] = {0};
        uint32_t previous = 0;
        kd_wgmma_settle(sums, v.m / 2);
        KD_ROLLED
        for (int32_t step = 0; step < mine.steps; step++, previous = at.stage, advance(args, &at)) {
            kd_mbarrier_wait(full_barrier(args, at.stage), at.parity);
            kd_wgmma_begin();
            KD_EACH (block, KD_WGMMA_BLOCKS)
                multiply_block(v, group, at.stage, block, sums, true);
            kd_wgmma_commit();
            kd_wgmma_wait(1);
            if (step)
                release(args, mine, previous);
            if (step == (mine.steps * part_height(v, 0) - 1) / v.m && unit != mine.first_unit)
                hand_over(v, args, 1, waiting);
        }
        kd_wgmma_wait(0);
        release(args, mine, previous);
        kd_wgmma_settle(sums, v.m / 2);
        if (is_last(v, args, unit)) {
            write_last(v, args, mine, tile_of(v, args, mine, unit), sums);
            return;
        }
        hand_over(v, args, 0, sums);
        KD_EACH (i, part_height(v, 1) / 2)
            waiting[i] = kd_copy_of(sums[part_height(v, 0) / 2 + i]);
    }
}

KD_INLINE void gemm(variant v, const kd_wgmma_args *args, uint64_t maps) {
    share mine = share_of(args);
    uint32_t group = begin(v, args, mine, maps);
    if (group < (uint32_t)v.groups) {
        if (v.groups > 1)
            kd_registers_claim(MULTIPLIER_REGISTERS);
        multiply(v, args, mine, group);
    } else {
        if (v.groups > 1)
            kd_registers_give_up(OTHER_REGISTERS);
        if (is_producer(v))
            produce(v, args, mine, maps);
        else if (helper_thread() < HELPERS)
            help(v, args, mine);
    }
}

#define DEFINE(m, groups) KD_WGMMA_KERNEL(wgmma_##m##_##groups, gemm, m, groups, false)
KD_WGMMA_DECODE_TILES(DEFINE)
KD_WGMMA_PREFILL_TILES(DEFINE)
