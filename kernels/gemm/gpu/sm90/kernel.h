/* What feeds the wgmma kernels. A workgroup is one or two warpgroups that multiply, and one more: its first
 * thread keeps the tensor memory accelerator filling a ring of stages, and its other three warps are
 * helpers. */
#ifndef KD_GEMM_GPU_SM90_KERNEL_H
#define KD_GEMM_GPU_SM90_KERNEL_H

#include "arch/nvidia_matrix.h"
#include "gemm/gpu/sm90/variants.h"
#include "gemm/gpu/epilogue.h"

#include <stddef.h>

enum { WARPGROUP = 128, HELPER_WARPS = 3, HELPERS = HELPER_WARPS * KD_WAVE };

/* Adds to the sums, or replaces them. */
typedef void multiply_fn(int32_t *sums, uint64_t b_rows, uint64_t a_rows, bool add);

/* Constant in each kernel. */
typedef struct variant {
    int m, n, groups;
    bool blocked;
    multiply_fn *multiply;
} variant;

typedef struct ring {
    uint32_t stage, parity;
} ring;

typedef struct tile {
    int32_t m, n;
} tile;

/* This workgroup's part in its cluster. */
typedef struct share {
    uint32_t first_unit, split, sharer;
    int32_t first_step, steps;
} share;

KD_INLINE uint32_t helper_thread(void) {
    return kd_thread() % WARPGROUP - KD_WAVE;
}

KD_INLINE uint32_t stage_address(variant v, uint32_t stage) {
    return kd_address_of(kd_tile_memory) + stage * (v.m + v.n) * KD_WGMMA_K;
}

/* The trays, which pass data between the helpers and the others, have barriers as if they were more
 * stages. */
KD_INLINE KD_LOCAL char *trays(variant v, const kd_wgmma_args *args) {
    return kd_tile_memory + args->stages * (v.m + v.n) * KD_WGMMA_K;
}

KD_INLINE uint32_t full_barrier(const kd_wgmma_args *args, uint32_t stage) {
    return kd_address_of(kd_tile_memory) + args->barriers_at + 16 * stage;
}

KD_INLINE uint32_t empty_barrier(const kd_wgmma_args *args, uint32_t stage) {
    return full_barrier(args, stage) + 8;
}

KD_INLINE void advance(const kd_wgmma_args *args, ring *at) {
    if (++at->stage == args->stages)
        *at = (ring){0, at->parity ^ 1};
}

KD_INLINE share share_of(const kd_wgmma_args *args) {
    uint32_t cluster = args->splits * args->sharers, rank = kd_group_x() % cluster;
    uint32_t split = rank >> (args->sharers - 1), first_step = args->steps * split / args->splits;
    return (share){kd_group_x() / cluster, split, rank & (args->sharers - 1), first_step,
                   args->steps * (split + 1) / args->splits - first_step};
}

/* Only the large tiles with row scales persist. */
KD_INLINE bool is_last(variant v, const kd_wgmma_args *args, uint32_t unit) {
    return v.groups == 1 || v.blocked || unit + args->clusters >= args->units_m * args->units_n;
}

KD_INLINE tile tile_of(variant v, const kd_wgmma_args *args, share mine, uint32_t unit) {
    uint32_t first = unit / (args->band * args->units_n) * args->band, within = unit - first * args->units_n;
    uint32_t height = kd_min_u32(args->units_m - first, args->band);
    return (tile){(first + within % height) * v.m, (within / height * args->sharers + mine.sharer) * v.n};
}

/* Brings the first steps of b into the L2, which is safe while the previous kernel still runs. */
KD_INLINE void prefetch_b(variant v, const kd_wgmma_args *args, share mine) {
    const kd_gemm_work *work = &args->grid.work;
    int32_t step = kd_thread() % KD_WGMMA_LEAD, k = (mine.first_step + step) * KD_WGMMA_K;
    uint32_t n = tile_of(v, args, mine, mine.first_unit).n + kd_thread() / KD_WGMMA_LEAD;
    KD_UNROLL
    for (int row = 0; row < v.n; row += v.groups * WARPGROUP / KD_WGMMA_LEAD)
        if (step < mine.steps && n + row < work->n)
            kd_prefetch_l2(work->operand[KD_GEMM_B].view.data + (n + row) * work->operand[KD_GEMM_B].row + k);
}

KD_INLINE void produce(variant v, const kd_wgmma_args *args, share mine, uint64_t maps) {
    uint64_t a_map = maps + offsetof(kd_wgmma_args, a_map), b_map = maps + offsetof(kd_wgmma_args, b_map);
    uint64_t b_policy = kd_cache_policy(true); /* its readers run side by side */
    ring at = {0, 1};
    KD_ROLLED
    for (uint32_t unit = mine.first_unit; unit < args->units_m * args->units_n; unit += args->clusters) {
        tile origin = tile_of(v, args, mine, unit);
        KD_ROLLED
        for (int32_t step = 0; step < mine.steps; step++, advance(args, &at)) {
            uint32_t full = full_barrier(args, at.stage), b_to = stage_address(v, at.stage);
            uint32_t a_to = b_to + v.n * KD_WGMMA_K, half = mine.sharer * args->a_box_rows;
            int32_t k = (mine.first_step + step) * KD_WGMMA_K;
            /* Late, so that the next kernel's prefetch fills the gap between the two. */
            if (is_last(v, args, unit) && step + KD_WGMMA_LEAD + 2 >= mine.steps)
                kd_pdl_launch_dependents();
            kd_mbarrier_wait(empty_barrier(args, at.stage), at.parity);
            kd_mbarrier_expect(full, (args->a_box_rows * args->sharers + v.n) * KD_WGMMA_K);
            kd_box_load(b_to, b_map, k, origin.n, full, b_policy);
            if (args->sharers > 1)
                kd_box_load_to_pair(a_to + half * KD_WGMMA_K, a_map, k, origin.m + half, full,
                                    2 * mine.split);
            else
                kd_box_load(a_to, a_map, k, origin.m, full, kd_cache_policy(false));
        }
    }
}

/* Tells everyone who writes to a stage that this warp has read it. */
KD_INLINE void release(const kd_wgmma_args *args, share mine, uint32_t stage) {
    if (kd_lane() < args->sharers)
        kd_mbarrier_arrive(
            kd_peer_address(empty_barrier(args, stage), mine.split * args->sharers + kd_lane()));
}

/* Starts the product of one block of 32 of a stage. Descriptors count in 16 bytes. */
KD_INLINE void multiply_block(variant v, uint32_t group, uint32_t stage, int block, int32_t *sums, bool add) {
    uint64_t b_rows = kd_wgmma_descriptor(stage_address(v, stage) + group * KD_WGMMA_ROWS * KD_WGMMA_K);
    uint64_t a_rows = kd_wgmma_descriptor(stage_address(v, stage) + v.n * KD_WGMMA_K);
    v.multiply(sums, b_rows + 2 * block, a_rows + 2 * block, add);
}

KD_INLINE bool is_producer(variant v) {
    return kd_thread() == (uint32_t)v.groups * WARPGROUP;
}

/* All that may precede the end of the previous kernel, and then the wait for it. Returns the warpgroup. */
KD_INLINE uint32_t begin(variant v, const kd_wgmma_args *args, share mine, uint64_t maps) {
    uint32_t group = kd_readfirstlane(kd_thread() / WARPGROUP), stage = kd_thread() % WARPGROUP;
    if (group < (uint32_t)v.groups) {
        prefetch_b(v, args, mine);
    } else if (stage < args->stages + KD_WGMMA_TRAYS) {
        kd_map_prefetch(maps + (stage % 2 ? offsetof(kd_wgmma_args, a_map) : offsetof(kd_wgmma_args, b_map)));
        uint32_t multipliers = v.groups * WARPGROUP, warps = multipliers / KD_WAVE * args->sharers;
        uint32_t fillers = v.blocked ? HELPERS : multipliers, emptiers = v.blocked ? multipliers : HELPERS;
        kd_mbarrier_init(full_barrier(args, stage), stage < args->stages ? 1 : fillers);
        kd_mbarrier_init(empty_barrier(args, stage), stage < args->stages ? warps : emptiers);
        kd_mbarrier_publish();
    }
    if (args->sharers > 1)
        kd_cluster_leave(); /* the other sharer will use these barriers */
    kd_barrier();
    kd_pdl_wait();
    return group;
}

/* Defines a kernel around `body`, for tiles `rows` high. */
#define KD_WGMMA_KERNEL(name, body, rows, groups, blocked)                                               \
    KD_INLINE void name##_multiply(int32_t *sums, uint64_t b_rows, uint64_t a_rows, bool add) {          \
        KD_WGMMA(rows, sums, b_rows, a_rows, add);                                                       \
    }                                                                                                    \
    KD_KERNEL(name, KD_WGMMA_THREADS(groups), KD_WGMMA_RESIDENT(rows, groups, blocked), kd_wgmma_args) { \
        body((variant){rows, (groups) * KD_WGMMA_ROWS, groups, blocked, name##_multiply}, args,          \
             KD_ARGUMENT_ADDRESS(name));                                                                 \
    }

#endif
