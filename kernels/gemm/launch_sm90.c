/* Launches gemm_i8's kernels of gpu/sm90/. */
#include "gemm/launch.h"
#include "gemm/launch_grid.h"
#include "gemm/plan_sm90.h"

enum { PARAM_SPLIT_K, PARAM_STREAM_K, PARAM_TILE_M };
enum { FEWEST_BAND_ROWS = 2048, LARGE_C = 12 << 20 /* elements */ };

static const int32_t split_counts[] = {0, 1, 2, 3, 4, 8};
static const int32_t stream_k_uses[] = {KD_STREAM_K_NEVER, KD_STREAM_K_ALWAYS};
static const int32_t heights[] = {0, 32, 64, 96, 128, 160, 192, 224, 256};

/* A kernel has the first few of these. */
static const kd_param_info params[] = {
    [PARAM_SPLIT_K] = {"split_k", "workgroups that share a tile's K; 0 takes what fills the device", 0,
                       KD_WGMMA_MOST_SPLITS, 0, KD_COUNT(split_counts), split_counts},
    [PARAM_STREAM_K] = {"stream_k",
                        "whether workgroups that the last wave leaves idle share its K, through the "
                        "workspace: 0 never, 1 where that is faster, 2 wherever they can",
                        KD_STREAM_K_NEVER, KD_STREAM_K_ALWAYS, KD_STREAM_K_NEVER, KD_COUNT(stream_k_uses),
                        stream_k_uses},
    [PARAM_TILE_M] = {"tile_m",
                      "rows of a per tile, rounded up to a size that exists; 0 takes what fills the device",
                      0, KD_WGMMA_TALLEST, 0, KD_COUNT(heights), heights},
};

/* A kernel's `variant`. */
typedef struct tile_family {
    const kd_wgmma_tile *tiles; /* one per entry, ending in zeros */
    bool blocked;
} tile_family;

static int param_of(const kd_request *request, int param) {
    return param < request->kernel->param_count ? request->params[param] : 0;
}

static kd_wgmma_choices choices_of(const kd_request *request, const kd_gemm_work *work) {
    const tile_family *family = request->kernel->variant;
    return (kd_wgmma_choices){.tiles = family->tiles,
                              .tile_m = family->blocked ? work->m : param_of(request, PARAM_TILE_M),
                              .split_k = param_of(request, PARAM_SPLIT_K),
                              .stream_k = param_of(request, PARAM_STREAM_K),
                              .compute_units = request->problem->key[KD_KEY_COMPUTE_UNITS]};
}

static kd_wgmma_args args_of(const kd_job *job, const kd_wgmma_plan *plan, const kd_gemm_work *work) {
    kd_gemm_tiling tiling = {plan->tile.m, plan->tile.consumers * KD_WGMMA_ROWS, KD_WGMMA_K, .split_k = 1};
    uint32_t whole_units = plan->units_m * plan->units_n - plan->stream_k.owners;
    uint32_t overlap_steps = plan->stream_k.owners ? plan->stream_k.head_steps : plan->steps;
    int64_t rows = kd_min(plan->tile.m, work->m);
    return (kd_wgmma_args){.splits = plan->splits,
                           .multicast = plan->multicast,
                           .clusters = plan->clusters,
                           .steps = plan->steps,
                           .units_m = plan->units_m,
                           .units_n = plan->units_n,
                           .whole_units = whole_units,
                           .stream_k = plan->stream_k,
                           .workspace = job->workspace,
                           .overlap_steps = overlap_steps,
                           .row_clocks =
                               overlap_steps * 15 / 4, /* just under the 4 a step that a row's MMAs take */
                           .first_wave = 2 * job->request.problem->key[KD_KEY_COMPUTE_UNITS],
                           .stagger = plan->units_m <= 2 ? 3 * KD_WGMMA_PREFETCH_STEPS : 0,
                           /* The readers of a tile of b run side by side. But where memory is the bound, a c
                              that outgrows the L2 leaves it faster without b's competition. */
                           .evicts_b_first = plan->units_m > 1 || work->m * work->n < LARGE_C,
                           /* A band's rows of a stay in the L2 while b streams past, to be read by the band's
                              tiles side by side. */
                           .band = kd_ceil_div(plan->units_m, kd_max(work->m / FEWEST_BAND_ROWS, 1)),
                           /* Rows outside the matrix slow a copy down. The second half of a multicast must
                              start on a group of 8. */
                           .a_box_rows = plan->multicast > 1 ? kd_ceil_div(rows, 16) * 8 : rows,
                           .grid = kd_gemm_grid_args_of(job, &tiling, work)};
}

/* As many stages as fit; small tiles leave room for a second workgroup, or a third. Returns the bytes. */
static uint32_t divide_shared_memory(kd_wgmma_args *args, kd_wgmma_tile tile, int64_t compute_units) {
    enum { BARRIER_BYTES = 16, MOST_STAGES = 12, RESERVED_BYTES = 1024 /* by the system, per workgroup */ };
    bool blocked = args->grid.work.blocked;
    int rows = tile.m + tile.consumers * KD_WGMMA_ROWS, stage = rows * KD_WGMMA_K, buffers = 0;
    if (blocked)
        buffers = KD_WGMMA_BUFFERS * rows * KD_WGMMA_SCALE_PITCH * (int)sizeof(float);
    else if (args->clusters < args->units_m * args->units_n)
        buffers = KD_WGMMA_BUFFER_ROWS(tile.m) * KD_WGMMA_PITCH(tile.consumers);
    int resident = kd_min(KD_WGMMA_RESIDENT(tile.m, tile.consumers, blocked),
                          args->clusters * args->splits * args->multicast > 2 * compute_units ? 3 : 2);
    int all = (KD_SM90_SHARED_BYTES + RESERVED_BYTES) / resident - RESERVED_BYTES;
    int rest = buffers + (int)sizeof(kd_wgmma_operands) + BARRIER_BYTES * (MOST_STAGES + KD_WGMMA_BUFFERS);
    args->stages = kd_min((all - rest) / stage, MOST_STAGES);
    args->operands_at = kd_max(args->stages * stage + buffers, tile.m * KD_WGMMA_PITCH(tile.consumers));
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
    kd_wgmma_choices choices = choices_of(&job->request, work);
    kd_wgmma_plan plan = kd_plan_wgmma(&choices, work);
    kd_wgmma_args args = args_of(job, &plan, work);
    KD_TRY(describe_matrix(job, work, KD_GEMM_A, args.a_box_rows, args.a_descriptor));
    KD_TRY(describe_matrix(job, work, KD_GEMM_B, plan.tile.consumers * KD_WGMMA_ROWS, args.b_descriptor));

    uint32_t cluster = args.splits * args.multicast;
    kd_grid grid = {.x = args.clusters * cluster,
                    .threads = KD_WGMMA_THREADS(plan.tile.consumers),
                    .shared_bytes = divide_shared_memory(&args, plan.tile, choices.compute_units),
                    .cluster = cluster,
                    .pdl = true};
    return kd_launch(job, plan.entry, grid, &args);
}

static const char *decline_shape(const int64_t *key) {
    /* This keeps coordinates and tile numbers in 31 bits. */
    if (key[KD_KEY_M] > 1 << 24 || key[KD_KEY_N] > 1 << 24 ||
        key[KD_KEY_M] * key[KD_KEY_N] > INT64_C(1) << 33)
        return "needs m and n up to 2^24, and m * n up to 2^33";
    if (key[KD_KEY_K] > (int64_t)KD_WGMMA_MOST_SPLITS * KD_LONGEST_BLOCKED_SUM)
        return "needs k up to 163840";
    return NULL;
}

static const char *decline(const kd_request *request, uint64_t *workspace_bytes) {
    if (param_of(request, PARAM_STREAM_K))
        *workspace_bytes = KD_STREAM_K_BYTES;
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
#define WGMMA_ENTRY_row(m, consumers) {"gemm_wgmma", "wgmma_" #m "_" #consumers, KD_SM90_SHARED_BYTES},
#define WGMMA_ENTRY_32(m, consumers) \
    {"gemm_wgmma_blocks", "wgmma_blocks_" #m "_" #consumers, KD_SM90_SHARED_BYTES},
#define WGMMA_BLOCKED_row false
#define WGMMA_BLOCKED_32 true
#define WGMMA_FOR(symbol, limits, suffix, scales, tiles, parameters, text)                                   \
    {.name = #symbol,                                                                                        \
     .summary = (text),                                                                                      \
     .constraints = (limits),                                                                                \
     .needs = KD_ON_SM90,                                                                                    \
     .params = params,                                                                                       \
     .param_count = (parameters),                                                                            \
     KD_ENTRIES(tiles(WGMMA_ENTRY_##scales)),                                                                \
     .variant = &(const tile_family){(const kd_wgmma_tile[]){tiles(WGMMA_TILE){0}}, WGMMA_BLOCKED_##scales}, \
     .decline = decline##suffix,                                                                             \
     .run = run##suffix},
#define WGMMA(symbol, scales, ...)                                                                      \
    WGMMA_FOR(symbol, "scales=" #scales ", weights=i8, batch=1, " KD_TENSOR_CORE_CONSTRAINTS, , scales, \
              __VA_ARGS__)
#define WGMMA_Q8_0(symbol, ...) \
    WGMMA_FOR(symbol, "format=q8_0, batch <= 2, layout=aligned, k > 0", _q8_0, 32, __VA_ARGS__)

/* clang-format off */
static const kd_kernel kernels[] = {
    WGMMA(wgmma_decode, row, KD_WGMMA_DECODE_TILES, 2, "wgmma, tiles of up to 64 x 128")
    WGMMA(wgmma_prefill, row, KD_WGMMA_PREFILL_TILES, 3, "wgmma, tiles of up to 256 x 128")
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
