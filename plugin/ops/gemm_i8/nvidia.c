/* The host side of NVIDIA's tensor-core GEMMs. */
#include "error.h"
#include "gemm_i8/mma_variants.h"
#include "launch.h"
#include "ops/keys.h"

typedef struct tile {
    int m, n;
} tile;

#define COMMON_CONSTRAINTS "layout=aligned, dtype=i8, a_zero=no or summed, k > 0"

/* What neither family takes. The size limit keeps tile numbers and coordinates in 31 bits. */
static const char *decline_common(const int64_t *key) {
    if (key[KD_KEY_LAYOUT] != KD_LAYOUT_ALIGNED)
        return "needs layout=aligned";
    if (key[KD_KEY_DTYPE] != KD_I8)
        return "needs dtype=i8";
    if (key[KD_KEY_A_ZERO] != KD_ZERO_NONE && key[KD_KEY_A_ZERO] != KD_ZERO_SUMMED)
        return "takes a_zero only with b_sum";
    if (key[KD_KEY_K] == 0)
        return "needs k > 0";
    if (key[KD_KEY_M] > 1 << 30 || key[KD_KEY_N] > 1 << 30 ||
        kd_ceil_div(key[KD_KEY_M], 16) * kd_ceil_div(key[KD_KEY_N], 32) >= 1 << 23)
        return "needs m * n below 2^32";
    return NULL;
}

/* ---- mma.sync ---- */

static const char *decline_mma(const kd_request *request, uint64_t *workspace_bytes) {
    (void)workspace_bytes;
    const int64_t *key = request->problem->key;
    if (key[KD_KEY_WEIGHTS] == KD_I4 && key[KD_KEY_SCALES] != KD_SCALES_32)
        return "takes weights=i4 only with scales=32";
    if (key[KD_KEY_SCALES] == KD_SCALES_32 && key[KD_KEY_A_ZERO] != KD_ZERO_NONE)
        return "takes no a_zero with scales=32";
    return key[KD_KEY_BATCH] > 65535 ? "needs batch <= 65535" : decline_common(key);
}

static kd_status run_mma(const kd_job *job, const void *gemm) {
    const kd_gemm_work *work = gemm;
    const tile *size = job->request.kernel->variant;
    enum kd_mma_form form = !work->blocked                                 ? KD_MMA_ROW_SCALES
                            : work->operand[KD_GEMM_B].view.dtype == KD_I4 ? KD_MMA_BLOCKS_I4
                                                                           : KD_MMA_BLOCKS;
    kd_grid grid = {.x = kd_ceil_div(work->m, size->m) * kd_ceil_div(work->n, size->n),
                    .y = work->batch,
                    .threads = KD_MMA_THREADS,
                    .starts_early = true};
    return kd_launch(job, form, grid, work);
}

/* ---- wgmma ---- */

enum { PARAM_SPLIT_K, PARAM_TILE_M };

#define TILE_M(m, groups) m,
static const int32_t decode_heights[] = {KD_WGMMA_DECODE_TILES(TILE_M)};
static const int32_t prefill_heights[] = {0, KD_WGMMA_PREFILL_TILES(TILE_M)};
static const int32_t splits[] = {0, 1, 2, 3, 4, 6, 8};

static const kd_param_info wgmma_params[] = {
    [PARAM_SPLIT_K] = {"split_k", "workgroups that share a tile's K; 0 takes what fills the device", 0,
                       KD_WGMMA_MOST_SPLITS, 0, KD_COUNT(splits), splits},
    [PARAM_TILE_M] = {"tile_m",
                      "rows of a per tile, rounded up to a size that exists; 0 takes what fills the device",
                      0, 256, 0, KD_COUNT(prefill_heights), prefill_heights},
};

typedef struct wgmma_family {
    const int32_t *heights; /* one per entry */
    int count, groups;
} wgmma_family;

static const wgmma_family decode = {decode_heights, KD_COUNT(decode_heights), 1};
static const wgmma_family prefill = {prefill_heights + 1, KD_COUNT(prefill_heights) - 1, 2};

typedef struct wgmma_plan {
    int entry, splits;
} wgmma_plan;

static int smallest_entry(const wgmma_family *family, int64_t rows) {
    int entry = 0;
    while (entry + 1 < family->count && family->heights[entry] < rows)
        entry++;
    return entry;
}

static wgmma_plan plan_decode(const kd_request *request, int64_t steps) {
    const int64_t *key = request->problem->key;
    int entry = smallest_entry(&decode, key[KD_KEY_M]);
    int64_t tiles =
        kd_ceil_div(key[KD_KEY_M], decode.heights[entry]) * kd_ceil_div(key[KD_KEY_N], KD_WGMMA_ROWS);
    int64_t wanted = request->params[PARAM_SPLIT_K];
    if (!wanted) /* two workgroups on each compute unit keep enough loads in flight */
        wanted = kd_min(2 * key[KD_KEY_COMPUTE_UNITS] / tiles, kd_min(steps / 4, KD_WGMMA_MOST_SPLITS));
    return (wgmma_plan){entry, (int)kd_max(1, kd_min(wanted, steps))};
}

/* Rough clocks for a plan: whole waves of tiles, each bound by its products or its loads, and then its
 * stores. */
static uint64_t prefill_cost(const int64_t *key, uint32_t steps, uint32_t height, uint32_t split) {
    uint32_t tiles =
        (((uint32_t)key[KD_KEY_M] + height - 1) / height) * (((uint32_t)key[KD_KEY_N] + 127) / 128);
    uint32_t clusters = (uint32_t)key[KD_KEY_COMPUTE_UNITS] * (split > 2 ? 15 : 16) / 16 / split;
    if (!clusters || (split > 1 && tiles > clusters))
        return UINT64_MAX;
    uint32_t step = kd_max(4 * height + 64, 3 * (128 + (split > 1 ? height : height / 2)));
    return (uint64_t)((tiles + clusters - 1) / clusters) *
           ((steps + split - 1) / split * step + 12 * height + (split > 1) * 1500);
}

static wgmma_plan plan_prefill(const kd_request *request, int64_t steps) {
    const int64_t *key = request->problem->key;
    int tile_m = request->params[PARAM_TILE_M], split_k = (int)kd_min(request->params[PARAM_SPLIT_K], steps);
    int last = smallest_entry(&prefill, tile_m ? tile_m : key[KD_KEY_M]);
    wgmma_plan best = {last, split_k ? split_k : 1};
    uint64_t least = UINT64_MAX;
    for (int entry = last; entry >= (tile_m ? last : 0); entry--) {
        for (int split = split_k ? split_k : 1; split <= (split_k ? split_k : kd_min(steps, 4)); split++) {
            uint64_t cost = prefill_cost(key, steps, prefill.heights[entry], split);
            if (cost == UINT64_MAX)
                break;
            if (cost < least) {
                least = cost;
                best = (wgmma_plan){entry, split};
            }
        }
    }
    return best;
}

static const char *decline_wgmma(const kd_request *request, uint64_t *workspace_bytes) {
    (void)workspace_bytes;
    const int64_t *key = request->problem->key;
    if (key[KD_KEY_SCALES] != KD_SCALES_ROW || key[KD_KEY_WEIGHTS] != KD_I8)
        return "needs scales=row and weights=i8";
    return key[KD_KEY_BATCH] > 1 ? "needs batch=1" : decline_common(key);
}

static kd_status map_matrix(const kd_job *job, const kd_gemm_work *work, int operand, uint32_t box_rows,
                            void *map) {
    const kd_matrix *matrix = &work->operand[operand];
    kd_tile_source source = {.data = matrix->view.data,
                             .row_bytes = work->k,
                             .rows = operand == KD_GEMM_A ? work->m : work->n,
                             .row_stride = matrix->row ? matrix->row
                                                       : kd_ceil_div(work->k, 16) * 16, /* one row has none */
                             .box_rows = box_rows};
    return kd_tile_map(job, &source, map);
}

static kd_status run_wgmma(const kd_job *job, const void *gemm) {
    const kd_gemm_work *work = gemm;
    const wgmma_family *family = job->request.kernel->variant;
    int64_t steps = kd_ceil_div(work->k, KD_WGMMA_K),
            compute_units = job->request.problem->key[KD_KEY_COMPUTE_UNITS];
    wgmma_plan plan = (family == &decode ? plan_decode : plan_prefill)(&job->request, steps);
    tile size = {family->heights[plan.entry], family->groups * KD_WGMMA_ROWS};
    bool persists = family == &prefill && plan.splits == 1;

    kd_wgmma_args args = {.work = *work,
                          .splits = plan.splits,
                          .sharers = persists && work->n > size.n && compute_units > 1 ? 2 : 1};
    args.units_m = kd_ceil_div(work->m, size.m);
    args.units_n = kd_ceil_div(work->n, size.n * args.sharers);
    args.clusters = args.units_m * args.units_n;
    if (persists)
        args.clusters = kd_min(args.clusters, compute_units / args.sharers);
    /* A band's rows of a should stay in the L2 while b streams past; with 8 tiles a wave is about square. */
    int64_t widest = kd_max(8, (16 << 20) / ((int64_t)size.m * work->k));
    args.band = kd_ceil_div(args.units_m, kd_ceil_div(args.units_m, widest));
    KD_TRY(map_matrix(job, work, KD_GEMM_A, size.m / args.sharers, args.a_map));
    KD_TRY(map_matrix(job, work, KD_GEMM_B, size.n, args.b_map));

    uint32_t cluster = args.splits * args.sharers;
    kd_grid grid = {.x = args.clusters * cluster,
                    .threads = KD_WGMMA_THREADS(family->groups),
                    .cluster = cluster,
                    .starts_early = true};
    return kd_launch(job, plan.entry, grid, &args);
}

/* ---- The list ---- */

#define MMA_ENTRY(symbol, m, n, k, stages) {"gemm_i8_mma", #symbol, KD_MMA_SHARED_BYTES(m, n, k, stages)}
#define MMA_KERNEL(symbol, m, n, k, warps_m, warps_n, warps_k, stages, text)                             \
    {.name = #symbol,                                                                                    \
     .summary = (text),                                                                                  \
     .constraints = COMMON_CONSTRAINTS "; weights=i4 only with scales=32",                               \
     .needs = KD_ON_MMA,                                                                                 \
     .entries = {MMA_ENTRY(symbol##_rows, m, n, k, stages), MMA_ENTRY(symbol##_blocks, m, n, k, stages), \
                 MMA_ENTRY(symbol##_blocks_i4, m, n, k, stages)},                                        \
     .variant = &(const tile){m, n},                                                                     \
     .decline = decline_mma,                                                                             \
     .run = run_mma},

#define WGMMA_ENTRY(m, groups) {"gemm_i8_wgmma", "wgmma_" #m "_" #groups, KD_WGMMA_SHARED_BYTES(m, groups)},
#define WGMMA_KERNEL(symbol, family, tiles, parameters, text)               \
    {.name = #symbol,                                                       \
     .summary = (text),                                                     \
     .constraints = COMMON_CONSTRAINTS ", scales=row, weights=i8, batch=1", \
     .needs = KD_ON_WGMMA,                                                  \
     .params = wgmma_params,                                                \
     .param_count = (parameters),                                           \
     .entries = {tiles(WGMMA_ENTRY)},                                       \
     .variant = &(family),                                                  \
     .decline = decline_wgmma,                                              \
     .run = run_wgmma},

/* clang-format off */
static const kd_kernel kernels[] = {
    KD_MMA_VARIANTS(MMA_KERNEL)
    WGMMA_KERNEL(wgmma_decode, decode, KD_WGMMA_DECODE_TILES, 1, "wgmma and TMA, tiles of up to 64 x 64")
    WGMMA_KERNEL(wgmma_prefill, prefill, KD_WGMMA_PREFILL_TILES, 2, "wgmma and TMA, persistent tiles of up to 256 x 128")
};
/* clang-format on */

KD_KERNEL_LIST(kd_gemm_i8_nvidia_kernels, kernels);
