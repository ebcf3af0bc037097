/* The int8 GEMM with row scales on sm_90. Large tiles are persistent: the consumers hand each tile but their
 * last to the epilogue warps, which write it out during the next mainloop. The epilogue buffer holds half a
 * tile; the other half waits in registers. */
#include "gemm/gpu/sm90/epilogue.h"

enum { CONSUMER_REGISTERS = 208, PRODUCER_REGISTERS = 88 };

KD_INLINE int part_height(variant v, int part) {
    return part ? v.m - KD_WGMMA_BUFFER_ROWS(v.m) : KD_WGMMA_BUFFER_ROWS(v.m);
}

KD_INLINE void hand_over(variant v, const kd_wgmma_args *args, int part, const int32_t *acc) {
    kd_mbarrier_wait(kd_empty_barrier(args->barriers_at, args->stages), part ^ 1);
    kd_wgmma_store(buffers(v, args), KD_WGMMA_PITCH(v.consumers), part_height(v, part), acc);
    kd_mbarrier_arrive(kd_full_barrier(args->barriers_at, args->stages));
}

KD_INLINE void run_epilogue_warps(variant v, const kd_wgmma_args *args, assignment mine) {
    KD_ROLLED
    for (uint32_t unit = mine.first_unit;; unit += args->clusters) {
        tile origin = tile_of(v, args, mine, unit);
        stage_operands(v, args, origin);
        if (is_last(v, args, unit))
            break;
        kd_named_sync(BARRIER_EPILOGUE_WARPS, EPILOGUE_THREADS);
        KD_ROLLED
        for (int part = 0; part < 2; part++) {
            kd_mbarrier_wait(kd_full_barrier(args->barriers_at, args->stages), part);
            write_rows(v, args, origin,
                       (rows){buffers(v, args), part * part_height(v, 0), part_height(v, part),
                              epilogue_thread() / KD_WAVE, EPILOGUE_WARPS, .overlapped = true},
                       1);
            kd_mbarrier_arrive(kd_empty_barrier(args->barriers_at, args->stages));
        }
        kd_named_sync(BARRIER_EPILOGUE_WARPS, EPILOGUE_THREADS);
    }
    signal_operands_staged(v);
}

/* The mainloop, over each of the workgroup's tiles. */
KD_INLINE void consume(variant v, const kd_wgmma_args *args, assignment mine, uint32_t warpgroup) {
    int32_t waiting[KD_WGMMA_TALLEST / 4] = {0};
    kd_pipeline_state at = {0, 0};
    KD_ROLLED
    for (uint32_t unit = mine.first_unit;; unit += args->clusters) {
        int32_t acc[KD_WGMMA_TALLEST / 2] = {0};
        uint32_t previous = 0;
        kd_wgmma_fence_accumulator(acc, v.m / 2);
        KD_ROLLED
        for (int32_t step = 0; step < mine.steps;
             step++, previous = at.stage, kd_pipeline_advance(&at, args->stages)) {
            kd_mbarrier_wait(kd_full_barrier(args->barriers_at, at.stage), at.phase);
            kd_wgmma_fence();
            KD_EACH (block, KD_WGMMA_BLOCKS)
                mma_block(v, warpgroup, at.stage, block, acc, true);
            kd_wgmma_commit();
            kd_wgmma_wait(1);
            if (step)
                release_stage(args, mine, previous);
            if (step == (mine.steps * part_height(v, 0) - 1) / v.m && unit != mine.first_unit)
                hand_over(v, args, 1, waiting);
        }
        kd_wgmma_wait(0);
        release_stage(args, mine, previous);
        kd_wgmma_fence_accumulator(acc, v.m / 2);
        if (is_last(v, args, unit)) {
            write_last_tile(v, args, mine, tile_of(v, args, mine, unit), acc);
            return;
        }
        hand_over(v, args, 0, acc);
        KD_EACH (i, part_height(v, 1) / 2)
            waiting[i] = kd_copy_register(acc[part_height(v, 0) / 2 + i]);
    }
}

KD_INLINE void gemm(variant v, const kd_wgmma_args *args, uint64_t in_place) {
    assignment mine = assignment_of(args);
    uint32_t warpgroup = prologue(v, args, mine, in_place);
    if (warpgroup < (uint32_t)v.consumers) {
        if (v.consumers > 1)
            kd_setmaxnreg_inc(CONSUMER_REGISTERS);
        consume(v, args, mine, warpgroup);
    } else {
        if (v.consumers > 1)
            kd_setmaxnreg_dec(PRODUCER_REGISTERS);
        if (is_producer(v))
            produce(v, args, mine, in_place);
        else if (epilogue_thread() < EPILOGUE_THREADS)
            run_epilogue_warps(v, args, mine);
    }
}

#define DEFINE(m, consumers) KD_WGMMA_KERNEL(wgmma_##m##_##consumers, gemm, m, consumers, false)
KD_WGMMA_DECODE_TILES(DEFINE)
KD_WGMMA_PREFILL_TILES(DEFINE)
