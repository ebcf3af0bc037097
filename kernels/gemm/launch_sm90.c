/* Plans and launches gemm_i8's kernels of gpu/sm90/. */
#include "gemm/gpu/sm90/variants.h"
#include "gemm/launch.h"
#include "gemm/launch_grid.h"

enum { SHARED_BYTES = 227 << 10 }; /* all that a workgroup can have */
enum { PARAM_SPLIT_K, PARAM_TILE_M };
enum { FEWEST_BAND_ROWS = 2048 };

#define HEIGHT(m, consumers) m,
static const int32_t heights[] = {0, KD_WGMMA_PREFILL_TILES(HEIGHT)};
static const int32_t split_counts[] = {0, 1, 2, 3, 4, 8};

/* Only kernels whose choice of tile is not obvious have the second. */
static const kd_param_info params[] = {
    [PARAM_SPLIT_K] = {"split_k", "workgroups that share a tile's K; 0 takes what fills the device", 0,
                       KD_WGMMA_MOST_SPLITS, 0, KD_COUNT(split_counts), split_counts},
    [PARAM_TILE_M] = {"tile_m",
                      "rows of a per tile, rounded up to a size that exists; 0 takes what fills the device",
                      0, KD_WGMMA_TALLEST, 0, KD_COUNT(heights), heights},
};

typedef struct tile_size {
    int m, consumers;
} tile_size;

/* A kernel's `variant`. */
typedef struct tile_family {
    const tile_size *tiles; /* one per entry, ending in zeros */
    bool blocked;
} tile_family;

typedef struct plan {
    int entry, m, consumers, splits, multicast;
} plan;

/* The entry of the smallest tile that holds `rows`, or else of the largest. */
static int entry_for(const tile_family *family, int64_t rows) {
    int entry = 0;
    while (family->tiles[entry].m < rows && family->tiles[entry + 1].m)
        entry++;
    return entry;
}

static uint32_t count_units(const kd_gemm_work *work, plan p) {
    uint32_t n = p.multicast * p.consumers * KD_WGMMA_ROWS;
    return (((uint32_t)work->m + p.m - 1) / p.m) * (((uint32_t)work->n + n - 1) / n);
}

/* How many clusters run at once. A cluster stays within one GPC, so larger ones leave gaps. */
static uint32_t room_for(uint32_t compute_units, plan p) {
    uint32_t size = p.splits * p.multicast;
    return compute_units * (size > 2 ? 29 : 32) / 32 / size;
}

/* Pairs of large tiles multicast their rows of a, unless that makes a split's clusters too large for one
 * wave. */
static plan plan_of(const tile_family *family, const kd_gemm_work *work, uint32_t compute_units, int entry,
                    int splits) {
    plan p = {entry, family->tiles[entry].m, family->tiles[entry].consumers, splits, .multicast = 2};
    uint32_t room = room_for(compute_units, p);
    if (p.consumers == 1 || work->blocked || work->n <= p.consumers * KD_WGMMA_ROWS || splits > 2 || !room ||
        (splits > 1 && count_units(work, p) > room))
        p.multicast = 1;
    return p;
}

/* The constants from here to `choose` are clocks, fitted on an H100. */

/* A step is bound by its loads or by its MMAs; with block scales, by scaling them. */
static int step_cost(const kd_gemm_work *work, plan p) {
    int loads = p.multicast > 1 ? 260 + 29 * p.m / 10 : 170 * p.consumers + 41 * p.m / 10,
        mma = work->blocked ? (300 + 8 * p.m) * p.consumers : 415 * p.m / 100;
    return (int)kd_max(loads, mma);
}

/* Waves of units and the time to read b, which overlap in part, and then the last tile's stores. A split only
 * pays within one wave. */
static uint64_t cost_of(const kd_gemm_work *work, uint32_t compute_units, uint32_t steps, plan p) {
    uint32_t units = count_units(work, p), room = room_for(compute_units, p);
    if (!room || (p.splits > 1 && units > room))
        return UINT64_MAX;
    int64_t waves = (units + room - 1) / room,
            tile = (int64_t)(p.splits > 1 ? (steps + p.splits - 1) / p.splits : steps) * step_cost(work, p);
    int handing_over = p.m > 208 ? 1000 : 0; /* their epilogue buffer costs them a stage */
    int64_t working = waves * tile + (waves - 1) * handing_over;
    int64_t reading = work->n * work->k / (p.m < work->m ? 1300 : 1700);
    int writing = 12 * p.m * p.consumers, summing = p.splits > 1 ? 3600 + 250 * p.splits + writing : 0;
    return kd_max(working, reading) + kd_min(working, reading) / 2 + writing + summing;
}

static plan choose(const kd_request *request, const kd_gemm_work *work, int steps) {
    const tile_family *family = request->kernel->variant;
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

static void schedule_units(kd_wgmma_args *args, plan p, bool blocked, int64_t compute_units) {
    const kd_gemm_work *work = &args->grid.work;
    int n = p.consumers * KD_WGMMA_ROWS;
    bool persists = p.consumers > 1 && p.splits == 1 && !blocked;
    args->splits = p.splits;
    args->multicast = p.multicast;
    /* Rows outside the matrix slow a copy down. The second half of a multicast must start on a group of 8. */
    int64_t rows = kd_min(p.m, work->m);
    args->a_box_rows = args->multicast > 1 ? kd_ceil_div(rows, 16) * 8 : rows;
    args->units_m = kd_ceil_div(work->m, p.m);
    args->units_n = kd_ceil_div(work->n, n * args->multicast);
    args->clusters = args->units_m * args->units_n;
    if (persists)
        args->clusters = kd_min(args->clusters, compute_units / args->multicast);
    /* A band's rows of a stay in the L2 while b streams past, to be read by the band's tiles side by side. */
    args->band = kd_ceil_div(args->units_m, kd_max(work->m / FEWEST_BAND_ROWS, 1));
    args->row_clocks = args->steps * 15 / 4; /* just under the 4 a step that a row's MMAs take */
}

/* As many stages as fit; small tiles leave room for a second workgroup, or a third. Returns the bytes. */
static uint32_t divide_shared_memory(kd_wgmma_args *args, plan p, bool blocked, int64_t compute_units) {
    enum { BARRIER_BYTES = 16, MOST_STAGES = 12, RESERVED_BYTES = 1024 /* by the system, per workgroup */ };
    int rows = p.m + p.consumers * KD_WGMMA_ROWS, stage = rows * KD_WGMMA_K, buffers = 0;
    if (blocked)
        buffers = KD_WGMMA_BUFFERS * rows * KD_WGMMA_SCALE_PITCH * (int)sizeof(float);
    else if (args->clusters < args->units_m * args->units_n)
        buffers = KD_WGMMA_BUFFER_ROWS(p.m) * KD_WGMMA_PITCH(p.consumers);
    int resident = kd_min(KD_WGMMA_RESIDENT(p.m, p.consumers, blocked),
                          args->clusters * p.splits > 2 * compute_units ? 3 : 2);
    int all = (SHARED_BYTES + RESERVED_BYTES) / resident - RESERVED_BYTES;
    int rest = buffers + (int)sizeof(kd_wgmma_operands) + BARRIER_BYTES * (MOST_STAGES + KD_WGMMA_BUFFERS);
    args->stages = kd_min((all - rest) / stage, MOST_STAGES);
    args->operands_at = kd_max(args->stages * stage + buffers, p.m * KD_WGMMA_PITCH(p.consumers));
    args->barriers_at = args->operands_at + sizeof(kd_wgmma_operands);
    return args->barriers_at + BARRIER_BYTES * (args->stages + KD_WGMMA_BUFFERS);
}

static kd_status describe_matrix(const kd_job *job, const kd_gemm_work *work, int operand, uint32_t box_rows,
                                 void *descriptor) {
    const kd_matrix *matrix = &work->operand[operand];
    kd_tma_source source = {.data = matrix->view.data,
                            .row_bytes = work->k,
                            .rows = operand == KD_GEMM_A ? work->m : work->n,
                            /* A single row has no stride, but the descriptor needs a valid one. */
                            .row_stride = matrix->row ? matrix->row : kd_ceil_div(work->k, 16) * 16,
                            .box_rows = box_rows};
    return kd_tma_descriptor(job, &source, descriptor);
}

static kd_status run(const kd_job *job, const void *gemm) {
    const kd_gemm_work *work = gemm;
    bool blocked = work->blocked;
    int steps = kd_ceil_div(work->k, KD_WGMMA_K);
    plan p = choose(&job->request, work, steps);
    kd_gemm_tiling tiling = {p.m, p.consumers * KD_WGMMA_ROWS, KD_WGMMA_K, .split_k = 1};
    kd_wgmma_args args = {.steps = steps, .grid = kd_gemm_grid_args_of(job, &tiling, work)};
    schedule_units(&args, p, blocked, job->request.problem->key[KD_KEY_COMPUTE_UNITS]);
    KD_TRY(describe_matrix(job, work, KD_GEMM_A, args.a_box_rows, args.a_descriptor));
    KD_TRY(describe_matrix(job, work, KD_GEMM_B, tiling.n, args.b_descriptor));

    uint32_t cluster = args.splits * args.multicast;
    kd_grid grid = {.x = args.clusters * cluster,
                    .threads = KD_WGMMA_THREADS(p.consumers),
                    .shared_bytes = divide_shared_memory(&args, p, blocked,
                                                         job->request.problem->key[KD_KEY_COMPUTE_UNITS]),
                    .cluster = cluster,
                    .pdl = true};
    return kd_launch(job, p.entry, grid, &args);
}

static const char *decline_shape(const int64_t *key) {
    /* This keeps coordinates and tile numbers in 31 bits. */
    if (key[KD_KEY_M] > 1 << 24 || key[KD_KEY_N] > 1 << 24 ||
        key[KD_KEY_M] * key[KD_KEY_N] > INT64_C(1) << 33)
        return "needs m and n up to 2^24, and m * n up to 2^33";
    return NULL;
}

static const char *decline(const kd_request *request, uint64_t *workspace_bytes) {
    (void)workspace_bytes;
    const int64_t *key = request->problem->key;
    const tile_family *family = request->kernel->variant;
    if (key[KD_KEY_SCALES] != (family->blocked ? KD_SCALES_32 : KD_SCALES_ROW))
        return family->blocked ? "needs scales=32" : "needs scales=row";
    if (key[KD_KEY_WEIGHTS] != KD_I8)
        return "needs weights=i8";
    if (key[KD_KEY_BATCH] > 1)
        return "needs batch=1";
    const char *reason = decline_shape(key);
    return reason ? reason : kd_decline_on_tensor_cores(key);
}

static const char *decline_q8_0(const kd_request *request, uint64_t *workspace_bytes) {
    (void)workspace_bytes;
    const int64_t *key = request->problem->key;
    if (key[KD_KEY_FORMAT] != KD_Q8_0)
        return "needs format=q8_0";
    if (key[KD_KEY_LAYOUT] != KD_LAYOUT_ALIGNED || !key[KD_KEY_K])
        return "needs layout=aligned and k > 0";
    if (key[KD_KEY_BATCH] > 2)
        return "needs batch <= 2";
    return decline_shape(key);
}

/* A pair, such as gate and up, takes two launches. */
static kd_status run_q8_0(const kd_job *job, const void *untyped) {
    const kd_gemm_work *pair = untyped;
    for (int i = 0; i < job->request.problem->key[KD_KEY_BATCH]; i++) {
        kd_gemm_work work = *pair;
        if (i)
            kd_skip_along(pair, 0, i, work.operand);
        work.batch_rank = 0;
        kd_view_q8_0_as_i8(&work);
        KD_TRY(run(job, &work));
    }
    return KD_OK;
}

#define WGMMA_TILE(m, consumers) {m, consumers},
#define WGMMA_ENTRY_row(m, consumers) {"gemm_wgmma", "wgmma_" #m "_" #consumers, SHARED_BYTES},
#define WGMMA_ENTRY_32(m, consumers) {"gemm_wgmma_blocks", "wgmma_blocks_" #m "_" #consumers, SHARED_BYTES},
#define WGMMA_BLOCKED_row false
#define WGMMA_BLOCKED_32 true
#define WGMMA_FOR(symbol, limits, suffix, scales, tiles, parameters, text)                               \
    {.name = #symbol,                                                                                    \
     .summary = (text),                                                                                  \
     .constraints = (limits),                                                                            \
     .needs = KD_ON_SM90,                                                                                \
     .params = params,                                                                                   \
     .param_count = (parameters),                                                                        \
     KD_ENTRIES(tiles(WGMMA_ENTRY_##scales)),                                                            \
     .variant = &(const tile_family){(const tile_size[]){tiles(WGMMA_TILE){0}}, WGMMA_BLOCKED_##scales}, \
     .decline = decline##suffix,                                                                         \
     .run = run##suffix},
#define WGMMA(symbol, scales, ...)                                                                      \
    WGMMA_FOR(symbol, "scales=" #scales ", weights=i8, batch=1, " KD_TENSOR_CORE_CONSTRAINTS, , scales, \
              __VA_ARGS__)
#define WGMMA_Q8_0(symbol, ...) \
    WGMMA_FOR(symbol, "format=q8_0, batch <= 2, layout=aligned, k > 0", _q8_0, 32, __VA_ARGS__)

/* clang-format off */
static const kd_kernel kernels[] = {
    WGMMA(wgmma_decode, row, KD_WGMMA_DECODE_TILES, 1, "wgmma, tiles of up to 64 x 64")
    WGMMA(wgmma_prefill, row, KD_WGMMA_PREFILL_TILES, 2, "wgmma, persistent tiles of up to 256 x 128")
    WGMMA(wgmma_decode_b32, 32, KD_WGMMA_BLOCK_DECODE_TILES, 1, "wgmma with block scales, tiles of up to 32 x 64")
    WGMMA(wgmma_prefill_b32, 32, KD_WGMMA_BLOCK_PREFILL_TILES, 1, "wgmma with block scales, 64 x 128 tiles")
};

static const kd_kernel q8_0_kernels[] = {
    WGMMA_Q8_0(wgmma_decode, KD_WGMMA_BLOCK_DECODE_TILES, 1, "wgmma, tiles of up to 32 x 64")
    WGMMA_Q8_0(wgmma_prefill, KD_WGMMA_BLOCK_PREFILL_TILES, 1, "wgmma, 64 x 128 tiles")
};
/* clang-format on */

KD_KERNEL_LIST(kd_gemm_i8_sm90_kernels, kernels);

extern const kd_kernel_list kd_gemm_quant_cpu_kernels;
KD_KERNEL_LIST(kd_gemm_quant_sm90_kernels, q8_0_kernels, &kd_gemm_quant_cpu_kernels);
