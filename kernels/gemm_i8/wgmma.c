/* The int8 GEMM on sm_90. One thread keeps the tensor memory accelerator filling a ring of stages, while one
 * or two warpgroups multiply what has arrived. Workgroups persist, so the next tile loads during an epilogue.
 * Split K is summed through the cluster's shared memory, and needs no workspace. */
#include "gemm_i8/mma_epilogue.h"
#include "gemm_i8/mma_variants.h"

#include <stddef.h>

enum { WARPGROUP = 128, COLUMN_THREADS = KD_WGMMA_ROWS / 4, ROWS_AT_ONCE = WARPGROUP / COLUMN_THREADS };

typedef void multiply_fn(int32_t *sums, uint64_t b_rows, uint64_t a_rows);

/* Constant in each kernel. */
typedef struct variant {
    int m, groups;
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
    int32_t k_begin, k_end;
} share;

KD_INLINE uint32_t stage_offset(variant v, uint32_t stage) {
    return stage * KD_WGMMA_STAGE_BYTES(v.m, v.groups);
}

KD_INLINE uint32_t full_barrier(variant v, uint32_t stage) {
    return kd_address_of(kd_tile_memory) + KD_WGMMA_SHARED_BYTES(v.m, v.groups) - KD_WGMMA_BARRIER_BYTES +
           16 * stage;
}

KD_INLINE uint32_t empty_barrier(variant v, uint32_t stage) {
    return full_barrier(v, stage) + 8;
}

KD_INLINE void advance(variant v, ring *at) {
    if (++at->stage == (uint32_t)KD_WGMMA_STAGES(v.m, v.groups))
        *at = (ring){0, at->parity ^ 1};
}

KD_INLINE share share_of(const kd_wgmma_args *args) {
    uint32_t cluster = args->splits * args->sharers, rank = kd_group_x() % cluster;
    uint32_t split = args->splits > 1 ? rank : 0, steps = (args->work.k + KD_WGMMA_K - 1) / KD_WGMMA_K;
    return (share){.first_unit = kd_group_x() / cluster,
                   .split = split,
                   .sharer = rank - split,
                   .k_begin = steps * split / args->splits * KD_WGMMA_K,
                   .k_end = steps * (split + 1) / args->splits * KD_WGMMA_K};
}

KD_INLINE tile tile_of(variant v, const kd_wgmma_args *args, share mine, uint32_t unit) {
    uint32_t first = unit / (args->band * args->units_n) * args->band, within = unit - first * args->units_n;
    uint32_t height = args->units_m - first < args->band ? args->units_m - first : args->band;
    return (tile){(first + within % height) * v.m,
                  (within / height * args->sharers + mine.sharer) * v.groups * KD_WGMMA_ROWS};
}

KD_INLINE void produce(variant v, const kd_wgmma_args *args, share mine, uint64_t maps) {
    uint64_t a_map = maps + offsetof(kd_wgmma_args, a_map), b_map = maps + offsetof(kd_wgmma_args, b_map);
    ring at = {0, 1};
    KD_ROLLED
    for (uint32_t unit = mine.first_unit; unit < args->units_m * args->units_n; unit += args->clusters) {
        tile origin = tile_of(v, args, mine, unit);
        KD_ROLLED
        for (int32_t k = mine.k_begin; k < mine.k_end; k += KD_WGMMA_K, advance(v, &at)) {
            uint32_t full = full_barrier(v, at.stage),
                     b_to = kd_address_of(kd_tile_memory) + stage_offset(v, at.stage);
            uint32_t a_to = b_to + v.groups * KD_WGMMA_ROWS * KD_WGMMA_K, half = mine.sharer * v.m / 2;
            kd_mbarrier_wait(empty_barrier(v, at.stage), at.parity);
            kd_mbarrier_expect(full, KD_WGMMA_STAGE_BYTES(v.m, v.groups));
            kd_box_load(b_to, b_map, k, origin.n, full);
            if (args->sharers > 1)
                kd_box_load_to_pair(a_to + half * KD_WGMMA_K, a_map, k, origin.m + half, full);
            else
                kd_box_load(a_to, a_map, k, origin.m, full);
        }
    }
}

/* The L2 stays coherent, so this is safe while the previous kernel still runs. */
KD_INLINE void warm_up(variant v, const kd_wgmma_args *args, share mine, uint64_t maps) {
    kd_map_prefetch(maps + offsetof(kd_wgmma_args, a_map));
    int32_t n = tile_of(v, args, mine, mine.first_unit).n,
            end = mine.k_begin + KD_WGMMA_STAGES(v.m, v.groups) * KD_WGMMA_K;
    KD_ROLLED
    for (int32_t k = mine.k_begin; k < end && k < mine.k_end; k += KD_WGMMA_K)
        kd_box_prefetch(maps + offsetof(kd_wgmma_args, b_map), k, n);
}

/* Tells everyone who writes to a stage that this warp has read it. */
KD_INLINE void release(variant v, const kd_wgmma_args *args, share mine, uint32_t stage) {
    if (kd_lane() < args->sharers)
        kd_mbarrier_arrive(kd_peer_address(empty_barrier(v, stage), mine.split + kd_lane()));
}

KD_INLINE void multiply_tile(variant v, const kd_wgmma_args *args, share mine, uint32_t group, ring *at,
                             int32_t *sums) {
    KD_UNROLL
    for (int i = 0; i < v.m / 2; i++) {
        sums[i] = 0;
        kd_wgmma_settle(&sums[i]);
    }
    uint32_t previous = 0;
    KD_ROLLED
    for (int32_t k = mine.k_begin; k < mine.k_end; k += KD_WGMMA_K, advance(v, at)) {
        uint32_t stage = kd_address_of(kd_tile_memory) + stage_offset(v, at->stage);
        uint64_t b_rows = kd_wgmma_descriptor(stage + group * KD_WGMMA_ROWS * KD_WGMMA_K);
        uint64_t a_rows = kd_wgmma_descriptor(stage + v.groups * KD_WGMMA_ROWS * KD_WGMMA_K);
        kd_mbarrier_wait(full_barrier(v, at->stage), at->parity);
        kd_wgmma_begin();
        KD_UNROLL
        for (int step = 0; step < KD_WGMMA_K / 16; step += 2) /* descriptors count in 16 bytes */
            v.multiply(sums, b_rows + step, a_rows + step);
        kd_wgmma_commit();
        kd_wgmma_wait(1);
        if (k != mine.k_begin)
            release(v, args, mine, previous);
        previous = at->stage;
    }
    kd_wgmma_wait(0);
    release(v, args, mine, previous);
    KD_UNROLL
    for (int i = 0; i < v.m / 2; i++)
        kd_wgmma_settle(&sums[i]);
}

/* Puts one chunk of the warpgroup's sums in shared memory as rows of c, each followed by its factors. */
KD_INLINE void stage_chunk(variant v, KD_LOCAL char *rows, int chunk, const int32_t *sums,
                           const kd_row_factors *factors) {
    uint32_t lane = kd_lane(), warp = kd_wave() % 4;
    KD_LOCAL char *corner = rows + lane % 4 * 2 * KD_WGMMA_PITCH + (warp * 16 + lane / 4) * 4;
    KD_UNROLL
    for (int i = 0; i < KD_WGMMA_CHUNK / 2; i++)
        if (chunk * KD_WGMMA_CHUNK / 2 + i < v.m / 2)
            *(KD_LOCAL int32_t *)(corner + (i / 4 * 8 + i % 2) * KD_WGMMA_PITCH + i / 2 % 2 * 32) =
                sums[chunk * KD_WGMMA_CHUNK / 2 + i];
    if (warp == (uint32_t)chunk % 4)
        *(KD_LOCAL kd_i32x2 *)(rows + lane * KD_WGMMA_PITCH + 4 * KD_WGMMA_ROWS) =
            (kd_i32x2){kd_bits_of(factors[chunk / 4].scale), factors[chunk / 4].zero};
}

KD_INLINE kd_i32x4 finish(const kd_gemm_work *work, const kd_columns *columns, KD_LOCAL const char *row,
                          kd_i32x4 sums) {
    kd_i32x2 factors = *(KD_LOCAL const kd_i32x2 *)(row + 4 * KD_WGMMA_ROWS);
    return kd_columns_scale(work, columns, (kd_row_factors){kd_float_of(factors.x), factors.y}, sums);
}

/* Writes a tile a chunk at a time, through buffers apart from the stages, which are already refilling. */
KD_INLINE void write_in_chunks(variant v, const kd_gemm_work *work, tile origin, uint32_t group,
                               uint32_t *buffer, const int32_t *sums, const kd_row_factors *factors,
                               const kd_columns *columns) {
    enum { BATCH = KD_WGMMA_CHUNK / ROWS_AT_ONCE };
    uint32_t thread = kd_thread() % WARPGROUP;
    int32_t height = work->m - origin.m < v.m ? work->m - origin.m : v.m;
    KD_ROLLED
    for (int32_t top = 0; top < height; top += KD_WGMMA_CHUNK, *buffer ^= 1) {
        KD_LOCAL char *rows = kd_tile_memory + stage_offset(v, KD_WGMMA_STAGES(v.m, v.groups)) +
                              (2 * group + *buffer) * KD_WGMMA_CHUNK * KD_WGMMA_PITCH;
        KD_UNROLL
        for (int chunk = 0; chunk * KD_WGMMA_CHUNK < v.m; chunk++)
            if (top == chunk * KD_WGMMA_CHUNK) {
                stage_chunk(v, rows, chunk, sums, factors);
                __asm__ volatile(""); /* or the branches merge into a table of sums in local memory */
            }
        kd_warpgroup_sync(group);

        kd_i32x4 values[BATCH];
        int32_t first = thread / COLUMN_THREADS;
        KD_UNROLL
        for (int i = 0; i < BATCH; i++) {
            KD_LOCAL const char *row = rows + (first + i * ROWS_AT_ONCE) * KD_WGMMA_PITCH;
            values[i] = finish(work, columns, row, ((KD_LOCAL const kd_i32x4 *)row)[thread % COLUMN_THREADS]);
        }
        if (columns->at_once && top + KD_WGMMA_CHUNK <= height) {
            KD_UNROLL
            for (int i = 0; i < BATCH; i++)
                kd_columns_store(work, columns, origin.m + top + first + i * ROWS_AT_ONCE, values[i]);
            continue;
        }
        KD_ROLLED
        for (int32_t row = top + first; row < top + KD_WGMMA_CHUNK && row < height; row += ROWS_AT_ONCE) {
            kd_columns_store(work, columns, origin.m + row, values[0]);
            KD_UNROLL
            for (int i = 0; i + 1 < BATCH; i++)
                values[i] = values[i + 1];
        }
    }
}

/* Writes a workgroup's only tile through the idle stages. Each workgroup of the cluster sums and writes a
 * share of the rows. */
KD_INLINE void write_summed(variant v, const kd_wgmma_args *args, share mine, tile origin, uint32_t group,
                            const int32_t *sums, const kd_row_factors *factors, const kd_columns *columns) {
    int chunks = (v.m + KD_WGMMA_CHUNK - 1) / KD_WGMMA_CHUNK;
    KD_LOCAL char *rows = kd_tile_memory + group * chunks * KD_WGMMA_CHUNK * KD_WGMMA_PITCH;
    kd_warpgroups_sync(v.groups); /* all have read their last stage */
    KD_UNROLL
    for (int chunk = 0; chunk < chunks; chunk++)
        stage_chunk(v, rows + chunk * KD_WGMMA_CHUNK * KD_WGMMA_PITCH, chunk, sums, factors);
    kd_cluster_sync();

    uint32_t thread = kd_thread() % WARPGROUP;
    int32_t height = args->work.m - origin.m < v.m ? args->work.m - origin.m : v.m;
    KD_ROLLED
    for (int32_t at = thread / COLUMN_THREADS * args->splits + mine.split; at < height;
         at += ROWS_AT_ONCE * args->splits) {
        KD_LOCAL const char *row = rows + at * KD_WGMMA_PITCH;
        kd_i32x4 parts[KD_WGMMA_MOST_SPLITS], sum = 0;
        KD_UNROLL
        for (uint32_t split = 0; split < KD_WGMMA_MOST_SPLITS; split++)
            parts[split] = split < args->splits
                               ? kd_peer_load_16(kd_peer_address(
                                     kd_address_of(row) + thread % COLUMN_THREADS * 16, split))
                               : 0;
        KD_UNROLL
        for (uint32_t split = 0; split < KD_WGMMA_MOST_SPLITS; split++)
            sum += parts[split];
        kd_columns_store(&args->work, columns, origin.m + at, finish(&args->work, columns, row, sum));
    }
}

KD_INLINE void consume(variant v, const kd_wgmma_args *args, share mine, uint32_t group) {
    uint32_t thread = kd_thread() % WARPGROUP, buffer = 0;
    ring at = {0, 0};
    KD_ROLLED
    for (uint32_t unit = mine.first_unit; unit < args->units_m * args->units_n; unit += args->clusters) {
        tile origin = tile_of(v, args, mine, unit);
        kd_row_factors factors[2];
        KD_UNROLL
        for (int i = 0; i * WARPGROUP < v.m; i++)
            factors[i] = kd_row_factors_load(&args->work, 0, origin.m + i * WARPGROUP + thread);
        kd_columns columns = kd_columns_load(
            &args->work, 0, origin.n + group * KD_WGMMA_ROWS + thread % COLUMN_THREADS * 4, false);
        int32_t sums[128];
        multiply_tile(v, args, mine, group, &at, sums);
        if (v.groups == 1 || args->splits > 1) {
            write_summed(v, args, mine, origin, group, sums, factors, &columns);
            break;
        }
        write_in_chunks(v, &args->work, origin, group, &buffer, sums, factors, &columns);
    }
    if (args->splits * args->sharers > 1)
        kd_cluster_leave(); /* the others may still use this workgroup's shared memory */
}

KD_INLINE void gemm(variant v, const kd_wgmma_args *args, uint64_t maps) {
    share mine = share_of(args);
    uint32_t group = kd_same_in_warp(kd_thread() / WARPGROUP);
    bool producer = kd_thread() == (uint32_t)v.groups * WARPGROUP;
    if (producer)
        warm_up(v, args, mine, maps);
    if (kd_thread() < (uint32_t)KD_WGMMA_STAGES(v.m, v.groups)) {
        kd_mbarrier_init(full_barrier(v, kd_thread()), 1);
        kd_mbarrier_init(empty_barrier(v, kd_thread()), 4 * v.groups * args->sharers);
        kd_mbarrier_publish();
    }
    kd_cluster_sync();
    kd_wait_for_previous();

    if (group == (uint32_t)v.groups) {
        if (v.groups > 1)
            kd_registers_give_up(40);
        if (producer)
            produce(v, args, mine, maps);
    } else {
        if (v.groups > 1)
            kd_registers_claim(232);
        consume(v, args, mine, group);
    }
}

#define DEFINE(m, groups)                                                                          \
    KD_INLINE void multiply_##m##_##groups(int32_t *sums, uint64_t b_rows, uint64_t a_rows) {      \
        KD_WGMMA(m, sums, b_rows, a_rows);                                                         \
    }                                                                                              \
    KD_KERNEL(wgmma_##m##_##groups, KD_WGMMA_THREADS(groups), (groups) == 1 ? 3 + ((m) <= 32) : 1, \
              kd_wgmma_args) {                                                                     \
        gemm((variant){m, groups, multiply_##m##_##groups}, args,                                  \
             KD_ARGUMENT_ADDRESS(wgmma_##m##_##groups));                                           \
    }
KD_WGMMA_DECODE_TILES(DEFINE)
KD_WGMMA_PREFILL_TILES(DEFINE)
