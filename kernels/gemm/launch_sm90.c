#include "gemm/launch_sm90.h"

#include "gemm/launch_grid.h"
#include "gemm/gpu/sm90/variants.h"
#include "kernel.h"

enum { PARAM_SPLIT_K, PARAM_TILE_M };
enum { FEWEST_BAND_ROWS = 2048 };

#define HEIGHT(m, groups) m,
static const int32_t heights[] = {0, KD_WGMMA_PREFILL_TILES(HEIGHT)};
static const int32_t split_counts[] = {0, 1, 2, 3, 4, 8};

const kd_param_info kd_wgmma_params[] = {
    [PARAM_SPLIT_K] = {"split_k", "workgroups that share a tile's K; 0 takes what fills the device", 0,
                       KD_WGMMA_MOST_SPLITS, 0, KD_COUNT(split_counts), split_counts},
    [PARAM_TILE_M] = {"tile_m",
                      "rows of a per tile, rounded up to a size that exists; 0 takes what fills the device",
                      0, KD_WGMMA_TALLEST, 0, KD_COUNT(heights), heights},
};

typedef struct plan {
    int entry, m, groups, splits, sharers;
} plan;

/* The entry of the smallest tile that holds `rows`, or else of the largest. */
static int entry_for(const kd_wgmma_family *family, int64_t rows) {
    int entry = 0;
    while (family->tiles[entry].m < rows && family->tiles[entry + 1].m)
        entry++;
    return entry;
}

static uint32_t count_units(const kd_gemm_work *work, plan p) {
    uint32_t n = p.sharers * p.groups * KD_WGMMA_ROWS;
    return (((uint32_t)work->m + p.m - 1) / p.m) * (((uint32_t)work->n + n - 1) / n);
}

/* How many clusters run at once. A cluster stays within one GPC, so larger ones leave gaps. */
static uint32_t room_for(uint32_t compute_units, plan p) {
    uint32_t size = p.splits * p.sharers;
    return compute_units * (size > 2 ? 29 : 32) / 32 / size;
}

/* Large tiles share their rows of a in pairs, unless that makes a split's clusters too large for one wave. */
static plan plan_of(const kd_wgmma_family *family, const kd_gemm_work *work, uint32_t compute_units,
                    int entry, int splits) {
    plan p = {entry, family->tiles[entry].m, family->tiles[entry].groups, splits, .sharers = 2};
    uint32_t room = room_for(compute_units, p);
    if (p.groups == 1 || work->blocked || work->n <= p.groups * KD_WGMMA_ROWS || splits > 2 || !room ||
        (splits > 1 && count_units(work, p) > room))
        p.sharers = 1;
    return p;
}

/* The constants from here to `choose` are clocks, fitted on an H100. */

/* A step is bound by its loads or by its products; with block scales, by scaling them. */
static int step_cost(const kd_gemm_work *work, plan p) {
    int loads = p.sharers > 1 ? 260 + 29 * p.m / 10 : 170 * p.groups + 41 * p.m / 10,
        products = work->blocked ? (300 + 8 * p.m) * p.groups : 415 * p.m / 100;
    return (int)kd_max(loads, products);
}

/* Waves of units and the time to read b, which overlap in part, and then the last tile's stores. A split only
 * pays within one wave. */
static uint64_t cost_of(const kd_gemm_work *work, uint32_t compute_units, uint32_t steps, plan p) {
    uint32_t units = count_units(work, p), room = room_for(compute_units, p);
    if (!room || (p.splits > 1 && units > room))
        return UINT64_MAX;
    int64_t waves = (units + room - 1) / room,
            tile = (int64_t)(p.splits > 1 ? (steps + p.splits - 1) / p.splits : steps) * step_cost(work, p);
    int handing_over = p.m > 208 ? 1000 : 0; /* the tallest tiles pay for their tray with a stage */
    int64_t working = waves * tile + (waves - 1) * handing_over;
    int64_t reading = work->n * work->k / (p.m < work->m ? 1300 : 1700);
    int writing = 12 * p.m * p.groups, summing = p.splits > 1 ? 3600 + 250 * p.splits + writing : 0;
    return kd_max(working, reading) + kd_min(working, reading) / 2 + writing + summing;
}

static plan choose(const kd_request *request, const kd_gemm_work *work, int steps) {
    const kd_wgmma_family *family = request->kernel->variant;
    uint32_t compute_units = request->problem->key[KD_KEY_COMPUTE_UNITS];
    bool picks_tile = request->kernel->param_count > PARAM_TILE_M;
    int tile_m = picks_tile ? request->params[PARAM_TILE_M] : 0,
        split_k = kd_min(request->params[PARAM_SPLIT_K], steps);
    int fewest = work->blocked ? 1 + (work->k - 1) / KD_LONGEST_BLOCKED_SUM : 1;
    if (split_k)
        fewest = split_k = kd_max(split_k, fewest);
    int tallest = entry_for(family, tile_m ? tile_m : work->m),
        shortest = picks_tile && !tile_m ? 0 : tallest;
    plan best = plan_of(family, work, compute_units, tallest, fewest);
    uint64_t least = UINT64_MAX;
    for (int entry = tallest; entry >= shortest; entry--) {
        for (int splits = fewest; splits <= (split_k ? split_k : kd_min(steps, KD_WGMMA_MOST_SPLITS));
             splits++) {
            plan candidate = plan_of(family, work, compute_units, entry, splits);
            uint64_t cost = cost_of(work, compute_units, steps, candidate);
            if (cost == UINT64_MAX)
                break;
            if (cost < least) {
                least = cost;
                best = candidate;
            }
        }
    }
    return best;
}

static void deal_out(kd_wgmma_args *args, plan p, bool blocked, int64_t compute_units) {
    const kd_gemm_work *work = &args->grid.work;
    int n = p.groups * KD_WGMMA_ROWS;
    bool persists = p.groups > 1 && p.splits == 1 && !blocked;
    args->splits = p.splits;
    args->sharers = p.sharers;
    /* Rows outside the matrix slow a copy down. A second sharer's must start on a group of 8. */
    int64_t rows = kd_min(p.m, work->m);
    args->a_box_rows = args->sharers > 1 ? kd_ceil_div(rows, 16) * 8 : rows;
    args->units_m = kd_ceil_div(work->m, p.m);
    args->units_n = kd_ceil_div(work->n, n * args->sharers);
    args->clusters = args->units_m * args->units_n;
    if (persists)
        args->clusters = kd_min(args->clusters, compute_units / args->sharers);
    /* A band's rows of a stay in the L2 while b streams past, to be read by the band's tiles side by side. */
    args->band = kd_ceil_div(args->units_m, kd_max(work->m / FEWEST_BAND_ROWS, 1));
    args->row_clocks = args->steps * 15 / 4; /* just under the 4 a step that a row's products take */
}

/* As many stages as fit; small tiles leave room for a second workgroup, or a third. Returns the bytes. */
static uint32_t divide_shared_memory(kd_wgmma_args *args, plan p, bool blocked, int64_t compute_units) {
    enum { BARRIER_BYTES = 16, MOST_STAGES = 12, RESERVED_BYTES = 1024 /* by the system, per workgroup */ };
    int rows = p.m + p.groups * KD_WGMMA_ROWS, stage = rows * KD_WGMMA_K, trays = 0;
    if (blocked)
        trays = KD_WGMMA_TRAYS * rows * KD_WGMMA_SCALE_PITCH * (int)sizeof(float);
    else if (args->clusters < args->units_m * args->units_n)
        trays = KD_WGMMA_TRAY_ROWS(p.m) * KD_WGMMA_PITCH(p.groups);
    int resident = kd_min(KD_WGMMA_RESIDENT(p.m, p.groups, blocked),
                          args->clusters * p.splits > 2 * compute_units ? 3 : 2);
    int all = (KD_WGMMA_SHARED_BYTES + RESERVED_BYTES) / resident - RESERVED_BYTES;
    int rest = trays + (int)sizeof(kd_wgmma_terms) + BARRIER_BYTES * (MOST_STAGES + KD_WGMMA_TRAYS);
    args->stages = kd_min((all - rest) / stage, MOST_STAGES);
    args->terms_at = kd_max(args->stages * stage + trays, p.m * KD_WGMMA_PITCH(p.groups));
    args->barriers_at = args->terms_at + sizeof(kd_wgmma_terms);
    return args->barriers_at + BARRIER_BYTES * (args->stages + KD_WGMMA_TRAYS);
}

static kd_status map_matrix(const kd_job *job, const kd_gemm_work *work, int operand, uint32_t box_rows,
                            void *map) {
    const kd_matrix *matrix = &work->operand[operand];
    kd_tma_source source = {.data = matrix->view.data,
                            .row_bytes = work->k,
                            .rows = operand == KD_GEMM_A ? work->m : work->n,
                            /* A single row has no stride, but the map needs a valid one. */
                            .row_stride = matrix->row ? matrix->row : kd_ceil_div(work->k, 16) * 16,
                            .box_rows = box_rows};
    return kd_tma_descriptor(job, &source, map);
}

kd_status kd_wgmma_run(const kd_job *job, const void *gemm) {
    const kd_gemm_work *work = gemm;
    bool blocked = work->blocked;
    int steps = kd_ceil_div(work->k, KD_WGMMA_K);
    plan p = choose(&job->request, work, steps);
    kd_gemm_tiling tiling = {p.m, p.groups * KD_WGMMA_ROWS, KD_WGMMA_K, .split_k = 1};
    kd_wgmma_args args = {.steps = steps, .grid = kd_gemm_grid_args_of(job, &tiling, work)};
    deal_out(&args, p, blocked, job->request.problem->key[KD_KEY_COMPUTE_UNITS]);
    KD_TRY(map_matrix(job, work, KD_GEMM_A, args.a_box_rows, args.a_map));
    KD_TRY(map_matrix(job, work, KD_GEMM_B, tiling.n, args.b_map));

    uint32_t cluster = args.splits * args.sharers;
    kd_grid grid = {.x = args.clusters * cluster,
                    .threads = KD_WGMMA_THREADS(p.groups),
                    .shared_bytes = divide_shared_memory(&args, p, blocked,
                                                         job->request.problem->key[KD_KEY_COMPUTE_UNITS]),
                    .cluster = cluster,
                    .pdl = true};
    return kd_launch(job, p.entry, grid, &args);
}
