/* The int8 GEMM with row scales on sm_90. Wide tiles are persistent: the consumers hand each tile but their
 * last to the epilogue warps, which write it out during the next mainloop. The epilogue buffer holds half a
 * tile; the other half waits in registers. */
#include "gemm/gpu/sm90/epilogue.h"
#include "gemm/gpu/sm90/partials.h"

enum { CONSUMER_REGISTERS = 200, PRODUCER_REGISTERS = 104 };

KD_INLINE int part_height(variant v, int part) {
    return part ? v.m - KD_WGMMA_BUFFER_ROWS(v.m) : KD_WGMMA_BUFFER_ROWS(v.m);
}

KD_INLINE void hand_over(variant v, const kd_wgmma_args *args, int part, const int32_t *acc) {
    kd_mbarrier_wait(kd_empty_barrier(args->barriers_at, args->stages), part ^ 1);
    kd_wgmma_store(buffers(v, args), KD_WGMMA_PITCH(v.consumers), part_height(v, part), acc);
    kd_mbarrier_arrive(kd_full_barrier(args->barriers_at, args->stages));
}

/* A tile's operands load while the one before it is written. */
KD_INLINE void run_epilogue_warps(variant v, const kd_wgmma_args *args, assignment mine) {
    const kd_gemm_work *work = &args->grid.work;
    kd_piece piece = piece_of(v, args, mine, mine.cluster);
    tile_operands next = load_operands(v, work, tile_of(v, args, mine, piece.unit));
    KD_ROLLED
    while (!piece.is_tail) {
        stage_operands(v, args, next);
        if (piece.is_last) {
            signal_operands_staged(v);
            break;
        }
        tile origin = tile_of(v, args, mine, piece.unit);
        piece = piece_of(v, args, mine, turn_after(args, piece.unit));
        next = load_operands(v, work, tile_of(v, args, mine, piece.unit));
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
}

/* The half of the previous tile that is not yet in the epilogue buffer. */
typedef struct waiting_half {
    int32_t acc[KD_WGMMA_TALLEST / 4];
    int32_t steps; /* until the buffer should be free for it; not above 0 once it is gone */
} waiting_half;

KD_INLINE void mainloop(variant v, const kd_wgmma_args *args, assignment mine, uint32_t warpgroup,
                        uint32_t steps, kd_pipeline_state *at, waiting_half *waiting, int32_t *acc) {
    uint32_t previous = 0;
    KD_EACH (i, v.m / 2)
        acc[i] = 0;
    kd_wgmma_fence_accumulator(acc, v.m / 2);
    KD_ROLLED
    for (uint32_t step = 0; step < steps;
         step++, previous = at->stage, kd_pipeline_advance(at, args->stages)) {
        kd_mbarrier_wait(kd_full_barrier(args->barriers_at, at->stage), at->phase);
        kd_wgmma_fence();
        KD_EACH (block, KD_WGMMA_BLOCKS)
            mma_block(v, warpgroup, at->stage, block, acc, true);
        kd_wgmma_commit();
        kd_wgmma_wait(1);
        if (step)
            release_stage(args, mine, previous);
        if (is_persistent(v) && --waiting->steps == 0)
            hand_over(v, args, 1, waiting->acc);
    }
    kd_wgmma_wait(0);
    release_stage(args, mine, previous);
    kd_wgmma_fence_accumulator(acc, v.m / 2);
}

KD_INLINE void consume(variant v, const kd_wgmma_args *args, assignment mine, uint32_t warpgroup) {
    int32_t acc[KD_WGMMA_TALLEST / 2];
    waiting_half waiting = {0};
    kd_pipeline_state at = {0, 0};
    kd_piece piece;
    KD_ROLLED
    for (uint32_t turn = mine.cluster;; turn = turn_after(args, turn)) {
        piece = piece_of(v, args, mine, turn);
        mainloop(v, args, mine, warpgroup, piece.steps, &at, &waiting, acc);
        if (piece.is_tail)
            leave_partials(v, args, mine, turn - args->whole_units, acc);
        if (piece.is_last)
            break;
        if (piece.is_tail)
            continue;
        hand_over(v, args, 0, acc);
        KD_EACH (i, part_height(v, 1) / 2)
            waiting.acc[i] = kd_copy_register(acc[part_height(v, 0) / 2 + i]);
        waiting.steps = (args->overlap_steps * part_height(v, 0) - 1) / v.m + 1;
    }
    if (waiting.steps > 0) /* a helper's tails may be too short */
        hand_over(v, args, 1, waiting.acc);
    if (!piece.is_tail) {
        if (is_persistent(v) && piece.unit >= args->whole_units)
            add_partials(v, args, mine, acc);
        write_last_tile(v, args, mine, tile_of(v, args, mine, piece.unit), acc);
    }
    leave_cluster(args);
}

KD_INLINE void gemm(variant v, const kd_wgmma_args *args, uint64_t in_place) {
    assignment mine = assignment_of(args);
    uint32_t warpgroup = prologue(v, args, mine, in_place);
    if (warpgroup < (uint32_t)v.consumers) {
        if (is_alone(v))
            kd_setmaxnreg_inc(CONSUMER_REGISTERS);
        consume(v, args, mine, warpgroup);
    } else {
        if (is_alone(v))
            kd_setmaxnreg_dec(PRODUCER_REGISTERS);
        if (is_producer(v))
            produce(v, args, mine, in_place);
        else if (epilogue_thread() < EPILOGUE_THREADS)
            run_epilogue_warps(v, args, mine);
    }
}

#define DEFINE(m, consumers) KD_WGMMA_KERNEL(wgmma_##m##_##consumers, gemm, m, consumers, false)
KD_WGMMA_PREFILL_TILES(DEFINE)
