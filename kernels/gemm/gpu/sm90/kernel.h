/* The frame of the wgmma kernels, which are warp-specialised. A workgroup is one or two consumer warpgroups,
 * which run the mainloop, and one more: its first thread is the producer, which keeps TMA filling the
 * pipeline, and its other three warps are the epilogue warps. */
#ifndef KD_GEMM_GPU_SM90_KERNEL_H
#define KD_GEMM_GPU_SM90_KERNEL_H

#include "gemm/gpu/sm90/variants.h"
#include "tile/pipeline.h"
#include "tile/scheduler.h"
#include "tile/wgmma.h"

#include <stddef.h>

enum { EPILOGUE_WARPS = 3, EPILOGUE_THREADS = EPILOGUE_WARPS * KD_WAVE };

/* Constant in each kernel. */
typedef struct variant {
    int m, n, consumers;
    bool blocked;
    kd_wgmma_fn *mma;
} variant;

typedef struct tile {
    int32_t m, n;
} tile;

/* This workgroup's part in its cluster. */
typedef struct assignment {
    uint32_t cluster, split, multicast_rank;
    int32_t first_step, steps;
} assignment;

KD_INLINE uint32_t epilogue_thread(void) {
    return kd_thread() % KD_WARPGROUP - KD_WAVE;
}

KD_INLINE uint32_t stage_address(variant v, uint32_t stage) {
    return kd_address_of(kd_dynamic_shared) + stage * (v.m + v.n) * KD_WGMMA_K;
}

/* The buffers have barriers as if they were more stages. */
KD_INLINE KD_LOCAL char *buffers(variant v, const kd_wgmma_args *args) {
    return kd_dynamic_shared + args->stages * (v.m + v.n) * KD_WGMMA_K;
}

KD_INLINE assignment assignment_of(const kd_wgmma_args *args) {
    uint32_t cluster = args->splits * args->multicast, rank = kd_group_x() % cluster;
    uint32_t split = rank >> (args->multicast - 1), first_step = args->steps * split / args->splits;
    return (assignment){kd_group_x() / cluster, split, rank & (args->multicast - 1), first_step,
                        args->steps * (split + 1) / args->splits - first_step};
}

KD_INLINE bool is_persistent(variant v) {
    return v.consumers > 1 && !v.blocked;
}

/* On its compute unit, whose registers it then has to itself. */
KD_INLINE bool is_alone(variant v) {
    return KD_WGMMA_RESIDENT(v.m, v.consumers, v.blocked) == 1;
}

/* A cluster's turns number its pieces, starting from its own number: first the whole units, then stream-K's.
 */
KD_INLINE uint32_t turn_after(const kd_wgmma_args *args, uint32_t turn) {
    return turn + (turn < args->whole_units ? args->clusters : args->stream_k.helpers);
}

KD_INLINE kd_piece piece_of(variant v, const kd_wgmma_args *args, assignment mine, uint32_t turn) {
    const kd_stream_k wave = args->stream_k;
    if (!is_persistent(v) || turn < args->whole_units)
        return (kd_piece){turn, mine.first_step, mine.steps,
                          .is_last = !is_persistent(v) ||
                                     turn + args->clusters >= args->whole_units + wave.helpers + wave.owners};
    kd_piece piece = mine.cluster < wave.helpers
                         ? kd_tail_piece(wave, turn - args->whole_units)
                         : kd_head_piece(wave, turn - args->whole_units - wave.helpers);
    piece.unit += args->whole_units;
    return piece;
}

KD_INLINE tile tile_of(variant v, const kd_wgmma_args *args, assignment mine, uint32_t unit) {
    kd_tile_coord at = kd_rasterize(unit, args->units_m, args->units_n, args->band);
    return (tile){at.m * v.m, (at.n * args->multicast + mine.multicast_rank) * v.n};
}

/* Which of its steps a piece takes first; it then wraps around. Workgroups in step would all queue at the
 * slices of the L2 that hold the same few lines of a. Only integers can be added in any order. */
KD_INLINE uint32_t start_of(variant v, const kd_wgmma_args *args, kd_piece piece, tile origin) {
    const uint32_t start = origin.n / (v.n * args->multicast) * args->stagger % piece.steps;
    return v.blocked ? 0 : start / KD_WGMMA_PREFETCH_STEPS * KD_WGMMA_PREFETCH_STEPS;
}

/* Brings the first steps of b into the L2, which is safe while the previous kernel still runs. */
KD_INLINE void prefetch_b(variant v, const kd_wgmma_args *args, assignment mine) {
    const kd_gemm_work *work = &args->grid.work;
    const kd_piece piece = piece_of(v, args, mine, mine.cluster);
    const tile origin = tile_of(v, args, mine, piece.unit);
    const uint32_t step = start_of(v, args, piece, origin) + kd_thread() % KD_WGMMA_PREFETCH_STEPS;
    const uint32_t n = origin.n + kd_thread() / KD_WGMMA_PREFETCH_STEPS,
                   k = (piece.first_step + step) * KD_WGMMA_K;
    KD_UNROLL
    for (int row = 0; row < v.n; row += v.consumers * KD_WARPGROUP / KD_WGMMA_PREFETCH_STEPS)
        if (step < piece.steps && n + row < work->n)
            kd_prefetch_l2(work->operand[KD_GEMM_B].view.data + (n + row) * work->operand[KD_GEMM_B].row + k);
}

/* `in_place` is the address of the arguments, where TMA can read its descriptors. */
KD_INLINE void produce(variant v, const kd_wgmma_args *args, assignment mine, uint64_t in_place) {
    uint64_t a = in_place + offsetof(kd_wgmma_args, a_descriptor),
             b = in_place + offsetof(kd_wgmma_args, b_descriptor);
    uint64_t b_policy = kd_cache_policy(args->evicts_b_first);
    kd_pipeline_state at = {0, 1};
    kd_piece piece = {0};
    KD_ROLLED
    for (uint32_t turn = mine.cluster; !piece.is_last; turn = turn_after(args, turn)) {
        piece = piece_of(v, args, mine, turn);
        tile origin = tile_of(v, args, mine, piece.unit);
        uint32_t place = start_of(v, args, piece, origin);
        KD_ROLLED
        for (uint32_t step = 0; step < piece.steps; step++, kd_pipeline_advance(&at, args->stages)) {
            uint32_t full = kd_full_barrier(args->barriers_at, at.stage), b_to = stage_address(v, at.stage);
            uint32_t a_to = b_to + v.n * KD_WGMMA_K, half = mine.multicast_rank * args->a_box_rows;
            int32_t k = (piece.first_step + place) * KD_WGMMA_K;
            place = place + 1 == piece.steps ? 0 : place + 1;
            /* Late, so that the next kernel's prefetch fills the gap between the two. */
            if (piece.is_last && step + KD_WGMMA_PREFETCH_STEPS + 2 >= piece.steps)
                kd_pdl_launch_dependents();
            kd_mbarrier_wait(kd_empty_barrier(args->barriers_at, at.stage), at.phase);
            kd_mbarrier_expect(full, (args->a_box_rows * args->multicast + v.n) * KD_WGMMA_K);
            kd_tma_load(b_to, b, k, origin.n, full, b_policy);
            if (args->multicast > 1)
                kd_tma_load_multicast(a_to + half * KD_WGMMA_K, a, k, origin.m + half, full, 2 * mine.split);
            else
                kd_tma_load(a_to, a, k, origin.m, full, kd_cache_policy(false));
        }
    }
}

/* Tells each producer that writes to a stage that this warp has read it. */
KD_INLINE void release_stage(const kd_wgmma_args *args, assignment mine, uint32_t stage) {
    if (kd_lane() < args->multicast)
        kd_mbarrier_arrive_peer(kd_peer_address(kd_empty_barrier(args->barriers_at, stage),
                                                mine.split * args->multicast + kd_lane()));
}

KD_INLINE void mma_block(variant v, uint32_t warpgroup, uint32_t stage, int block, int32_t *acc, bool add) {
    kd_wgmma_block(v.mma, stage_address(v, stage) + warpgroup * KD_WGMMA_ROWS * KD_WGMMA_K,
                   stage_address(v, stage) + v.n * KD_WGMMA_K, block, acc, add);
}

KD_INLINE bool is_producer(variant v) {
    return kd_thread() == (uint32_t)v.consumers * KD_WARPGROUP;
}

/* All that may precede the end of the previous kernel, and then the wait for it. Returns the warpgroup. */
KD_INLINE uint32_t prologue(variant v, const kd_wgmma_args *args, assignment mine, uint64_t in_place) {
    uint32_t warpgroup = kd_readfirstlane(kd_thread() / KD_WARPGROUP), stage = kd_thread() % KD_WARPGROUP;
    if (warpgroup < (uint32_t)v.consumers) {
        if (kd_group_x() < args->first_wave)
            prefetch_b(v, args, mine);
    } else if (stage < args->stages + KD_WGMMA_BUFFERS) {
        kd_tma_prefetch_descriptor(in_place + (stage % 2 ? offsetof(kd_wgmma_args, a_descriptor)
                                                         : offsetof(kd_wgmma_args, b_descriptor)));
        uint32_t threads = v.consumers * KD_WARPGROUP, warps = threads / KD_WAVE * args->multicast;
        /* The buffers carry block scales to the consumers, or else accumulators away from them. */
        uint32_t writers = v.blocked ? EPILOGUE_THREADS : threads,
                 readers = v.blocked ? threads : EPILOGUE_THREADS;
        kd_pipeline_init(args->barriers_at, stage, stage < args->stages ? 1 : writers,
                         stage < args->stages ? warps : readers);
    }
    if (args->multicast > 1)
        kd_cluster_sync_relaxed(); /* the other workgroup will use these barriers */
    kd_barrier();
    kd_pdl_wait();
    return warpgroup;
}

/* The others may still use this workgroup's shared memory. */
KD_INLINE void leave_cluster(const kd_wgmma_args *args) {
    if (args->splits * args->multicast > 1)
        kd_cluster_sync_relaxed();
}

/* Defines a kernel around `body`, for tiles `rows` high. */
#define KD_WGMMA_KERNEL(name, body, rows, consumers, blocked)                                    \
    KD_DEFINE_WGMMA(name##_mma, rows)                                                            \
    KD_KERNEL(name, KD_WGMMA_THREADS(consumers), KD_WGMMA_RESIDENT(rows, consumers, blocked),    \
              kd_wgmma_args) {                                                                   \
        body((variant){rows, (consumers) * KD_WGMMA_ROWS, consumers, blocked, name##_mma}, args, \
             KD_ARGUMENT_ADDRESS(name));                                                         \
    }

#endif
