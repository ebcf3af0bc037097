/* Launches the GPU kernels of gemm_experts and gemm_glu. */
#include "gemm/gpu/experts/variants.h"
#include "gemm/gpu/float/variants.h"
#include "kernel.h"

enum {
    MOST_TOKENS = 65535,  /* of a launch */
    MOST_TILES = 1 << 22, /* likewise */
    BAND_BYTES = 60 << 20,
    NARROWEST_BAND = 256,
    BUSY_THREADS = 768,       /* of a compute unit, with which a GEMV keeps memory busy */
    PREFETCH_BYTES = 16 << 20 /* of a launch; they have to stay in the L2 */
};

/* What one entry of a kernel was compiled for. */
typedef struct entry {
    int decoder; /* of enum kd_decoder, or one of the two below */
    int m, n, k, threads;
    bool rounds; /* both sides, to bf16 */
    bool persistent;
} entry;

/* Weights without blocks, named as decoders so that the lists can treat them alike. */
enum { KD_DECODER_floats = -1, KD_DECODER_i8 = -2 };

/* The entries of a tiled kernel open with these. */
enum { GROUP_PAIRS, MIX_SLOTS, PASSES };

static bool takes(int decoder, int32_t format) {
    if (format >= KD_BLOCK_FORMAT_COUNT)
        return decoder == (format == KD_I8_ROWS ? KD_DECODER_i8 : KD_DECODER_floats);
    return kd_decoder_takes(decoder, format);
}

/* -1 if none takes the format. */
static int find_entry(const kd_request *request, int first) {
    const entry *entries = request->kernel->variant;
    const int32_t format = (int32_t)request->problem->key[KD_KEY_EXPERT_FORMAT];
    for (int i = 0; i < request->kernel->entry_count - first; i++)
        if (takes(entries[i].decoder, format))
            return i;
    return -1;
}

static const char *decline_operands(const kd_request *request, int first) {
    const int64_t *key = request->problem->key;
    if (find_entry(request, first) < 0)
        return "is not built for this format";
    if (key[KD_KEY_LAYOUT] != KD_LAYOUT_ALIGNED)
        return "needs layout=aligned";
    if (key[KD_KEY_EXPERT_FORMAT] == KD_I8_ROWS && key[KD_KEY_K] % KD_CHUNK_BYTES)
        return "needs k to be a multiple of 16 for i8 weights";
    return key[KD_KEY_K] && key[KD_KEY_K] % KD_DOT_VECTOR == 0 ? NULL : "needs k > 0, and a multiple of 8";
}

/* ---- GEMVs ---- */

static const char *decline_gemv(const kd_request *request, uint64_t *workspace_bytes) {
    (void)workspace_bytes;
    return decline_operands(request, 0);
}

static void plan_prefetch(kd_expert_gemv_args *args) {
    const kd_experts_work *work = &args->work;
    if (work->format >= KD_FLOAT_FORMATS)
        return;
    const int64_t row_share = PREFETCH_BYTES / work->m / work->slots / work->n / (1 + work->gated);
    if (work->format == KD_I8_ROWS) {
        args->prefetch_bytes[KD_PLANE_CODES] = work->weight_col == 1 ? kd_min(work->k, row_share) : 0;
        return;
    }
    const kd_block_layout layout = kd_layout_of(work->format);
    const int64_t blocks = kd_min(work->k / layout.length, row_share / kd_block_bytes(&layout));
    for (int which = 0; which < KD_PLANES; which++)
        args->prefetch_bytes[which] = blocks * layout.plane[which].bytes;
}

/* A workgroup has `rows` of c. */
static kd_status launch_gemvs(const kd_job *job, int index, kd_expert_gemv_args args, int rows, int threads) {
    plan_prefetch(&args);
    const kd_experts_work work = args.work;
    for (int64_t first = 0; first < work.m; first += MOST_TOKENS) {
        args.work = kd_slice_tokens(work, first, kd_min(work.m - first, MOST_TOKENS));
        const kd_grid grid = {kd_ceil_div(work.n, rows), work.mix.data ? 1 : work.slots, args.work.m, threads,
                              .pdl = true};
        KD_TRY(kd_launch(job, index, grid, &args));
    }
    return KD_OK;
}

/* Waves share their rows until the device is full: by slots where those are mixed, and then along K. */
static kd_status run_gemv(const kd_job *job, const void *untyped) {
    kd_expert_gemv_args args = {.work = *(const kd_experts_work *)untyped};
    const kd_experts_work *work = &args.work;
    const int index = find_entry(&job->request, 0), wave = job->request.target->wave;
    const entry *of = (const entry *)job->request.kernel->variant + index;
    const int wave_rows = of->n * wave / KD_DL_GEMV_LANES, waves = of->threads / wave;
    const int64_t sums = kd_min(work->m, MOST_TOKENS) * (work->mix.data ? 1 : work->slots);
    const int64_t threads = kd_ceil_div(work->n, wave_rows) * wave * sums;
    const int64_t enough = job->request.problem->key[KD_KEY_COMPUTE_UNITS] * BUSY_THREADS;
    int sharing = 1;
    for (; sharing < waves && threads * sharing < enough; sharing *= 2) {
        if (work->mix.data && 1u << args.slot_waves_log2 < work->slots)
            args.slot_waves_log2++;
        else if ((uint32_t)of->k << args.k_waves_log2 < work->k)
            args.k_waves_log2++;
        else
            break;
    }
    return launch_gemvs(job, index, args, wave_rows * waves / sharing, of->threads);
}

static kd_status run_glu_gemv(const kd_job *job, const void *work) {
    const int index = find_entry(&job->request, 0);
    const entry *of = (const entry *)job->request.kernel->variant + index;
    const kd_expert_gemv_args args = {.work = *(const kd_experts_work *)work};
    return launch_gemvs(job, index, args, KD_GROUP_WEIGHTS, of->threads);
}

/* ---- Tiles ---- */

/* The tokens and columns of one launch, and where its parts lie in the workspace: the rows of the table, its
 * tiles, and the products that are to be mixed. */
typedef struct band {
    int64_t tokens, columns, tiles_m, tiles_n;
    int64_t tiles_at, products_at, bytes;
} band;

static band band_of(const kd_request *request, bool gated, int64_t tokens, int64_t columns) {
    const int64_t *key = request->problem->key, pairs = tokens * key[KD_KEY_SLOTS];
    const entry *tile = request->kernel->variant;
    band b = {tokens, columns, kd_ceil_div(pairs, tile->m), kd_ceil_div(columns << gated, tile->n)};
    if (gated && !key[KD_KEY_EXPERTS])
        return b;
    b.tiles_m = kd_first_tile_of_group(key[KD_KEY_EXPERTS] + KD_EXTRA_EXPERTS, pairs, tile->m);
    b.tiles_at = b.tiles_m * tile->m * (int64_t)sizeof(uint32_t);
    b.products_at = b.tiles_at + kd_ceil_div(b.tiles_m * (int64_t)sizeof(kd_group_tile), 256) * 256;
    b.bytes = b.products_at + (!gated && key[KD_KEY_MIX] ? pairs * columns * (int64_t)sizeof(float) : 0);
    return b;
}

static bool fits(band b) {
    return b.bytes <= BAND_BYTES && b.tiles_m * b.tiles_n <= MOST_TILES;
}

/* Halves the columns of gemm_experts, and then the tokens, until they fit or just one is left. Tokens come
 * last, since each band of them reads all the weights. */
static band largest_band(const kd_request *request, bool gated) {
    const int64_t *key = request->problem->key;
    const entry *tile = request->kernel->variant;
    band b = band_of(request, gated, kd_min(kd_max(key[KD_KEY_M], 1), MOST_TOKENS), key[KD_KEY_N]);
    while (!gated && b.columns > kd_max(NARROWEST_BAND, tile->n) && !fits(b))
        b = band_of(request, gated, b.tokens, kd_ceil_div(b.tiles_n, 2) * tile->n);
    while (b.tokens > 1 && !fits(b))
        b = band_of(request, gated, kd_ceil_div(b.tokens, 2), b.columns);
    return b;
}

static const char *decline_tiles(const kd_request *request, bool gated, uint64_t *workspace_bytes) {
    const band b = largest_band(request, gated);
    *workspace_bytes = b.bytes;
    if (((const entry *)request->kernel->variant)->rounds &&
        request->problem->key[KD_KEY_EXPERT_PRECISION] != KD_PRECISION_BF16)
        return "needs precision=bf16";
    if (request->problem->key[KD_KEY_N] % 4)
        return "needs n to be a multiple of 4";
    return fits(b) ? decline_operands(request, PASSES) : "has no room for the tiles of one token";
}

static const char *decline_expert_tiles(const kd_request *request, uint64_t *workspace_bytes) {
    return decline_tiles(request, false, workspace_bytes);
}

static const char *decline_glu_tiles(const kd_request *request, uint64_t *workspace_bytes) {
    return decline_tiles(request, true, workspace_bytes);
}

static const char *decline_wgmma_glu(const kd_request *request, uint64_t *workspace_bytes) {
    const int64_t *key = request->problem->key;
    if (!key[KD_KEY_EXPERTS] || key[KD_KEY_GLU_Q])
        return "needs ids, and makes no q";
    if (key[KD_KEY_GLU] != KD_GLU_SILU && key[KD_KEY_GLU] != KD_GLU_OAI)
        return "needs glu=silu or glu=oai";
    return decline_glu_tiles(request, workspace_bytes);
}

/* The pairs are sorted for the first columns, and the table then serves the others. */
static kd_status launch_band(const kd_job *job, int index, const kd_experts_work *work, bool sorts) {
    const entry *tile = job->request.kernel->variant;
    const band b = band_of(&job->request, work->gated, work->m, work->n);
    const int64_t tiles = b.tiles_m * b.tiles_n, units = job->request.problem->key[KD_KEY_COMPUTE_UNITS];
    char *workspace = job->workspace;
    kd_expert_tile_args args = {.tile_m = tile->m,
                                .tiles_m = b.tiles_m,
                                .tiles_n = b.tiles_n,
                                .workgroups = tile->persistent ? kd_min(tiles, units) : tiles,
                                .products = work->c,
                                .work = *work};
    if (work->mix.data) {
        const int64_t row_bytes = work->n * (int64_t)sizeof(float);
        args.products =
            (kd_pair_rows){workspace + b.products_at, work->slots * row_bytes, row_bytes, sizeof(float)};
    }
    if (b.bytes)
        args.table = (kd_group_table){(kd_group_tile *)(workspace + b.tiles_at), job->workspace};
    if (b.bytes && sorts) {
        const kd_grid grid = {work->experts + KD_EXTRA_EXPERTS, .threads = KD_GROUPING_THREADS, .pdl = true};
        KD_TRY(kd_launch(job, GROUP_PAIRS, grid, &args));
    }
    KD_TRY(kd_launch(job, index, (kd_grid){args.workgroups, .threads = tile->threads, .pdl = true}, &args));
    if (!work->mix.data)
        return KD_OK;
    const kd_grid vec4s = {kd_ceil_div(work->n / 4, KD_MIXING_THREADS), work->m, .threads = KD_MIXING_THREADS,
                           .pdl = true};
    return kd_launch(job, MIX_SLOTS, vec4s, &args);
}

static kd_status launch_bands(const kd_job *job, int index, const kd_experts_work *work) {
    const band b = largest_band(&job->request, work->gated);
    for (int64_t m = 0; m < work->m; m += b.tokens) {
        const kd_experts_work tokens = kd_slice_tokens(*work, m, kd_min(work->m - m, b.tokens));
        for (int64_t n = 0; n < work->n; n += b.columns) {
            const kd_experts_work slice = kd_slice_columns(tokens, n, kd_min(work->n - n, b.columns));
            KD_TRY(launch_band(job, index, &slice, n == 0));
        }
    }
    return KD_OK;
}

static kd_status run_tiles(const kd_job *job, const void *work) {
    return launch_bands(job, PASSES + find_entry(&job->request, PASSES), work);
}

static kd_status run_wgmma_glu(const kd_job *job, const void *work) {
    return launch_bands(job, PASSES + (job->request.problem->key[KD_KEY_GLU] == KD_GLU_OAI), work);
}

/* ---- The lists ---- */

#define ALIGNED "layout=aligned, k > 0"

#define AND_I8(decoders, X, ...) decoders(X, __VA_ARGS__) X(i8, __VA_ARGS__)
#define AND_I8_AND_FLOATS(decoders, X, ...) AND_I8(decoders, X, __VA_ARGS__) X(floats, __VA_ARGS__)

#define GEMV_ENTRY(decoder, rows, threads) \
    {KD_DECODER_##decoder, 1, rows, KD_DL_GEMV_LANES * KD_GROUP_WEIGHTS, threads},
#define SYMBOL(decoder, module, stem) {module, stem "_" #decoder},
#define EXPERT_GEMV(id, text, limits, decline_fn, decoders, rows)                                \
    {.name = (id),                                                                               \
     .summary = (text),                                                                          \
     .constraints = (limits),                                                                    \
     .needs = KD_ON_GPU,                                                                         \
     KD_ENTRIES(AND_I8_AND_FLOATS(decoders, SYMBOL, "gemm_experts_gemv", "gemm_experts_" id)),   \
     .variant = (const entry[]){AND_I8_AND_FLOATS(decoders, GEMV_ENTRY, rows, KD_GEMV_THREADS)}, \
     .decline = (decline_fn),                                                                    \
     .run = run_gemv}

#define GLU_GEMV_OF(id, limits, decline_fn, decoders, threads, rows)              \
    {.name = #id,                                                                 \
     .summary = "a GEMV for each slot of each token, in workgroups of " #threads, \
     .constraints = (limits),                                                     \
     .needs = KD_ON_GPU,                                                          \
     KD_ENTRIES(AND_I8(decoders, SYMBOL, "gemm_glu_gemv", "gemm_glu_" #id)),      \
     .variant = (const entry[]){AND_I8(decoders, GEMV_ENTRY, rows, threads)},     \
     .decline = (decline_fn),                                                     \
     .run = run_glu_gemv},
#define GLU_GEMV(id, threads, rows, groups) \
    GLU_GEMV_OF(id, "i8, " KD_TUNED_FORMAT_NAMES ", " ALIGNED, decline_gemv, KD_TUNED_DECODERS, threads, rows)
#define ALL_GLU_GEMVS \
    GLU_GEMV_OF(generic, "none", NULL, KD_ONE_DECODER, 256, 1) KD_GLU_GEMV_VARIANTS(GLU_GEMV)

#define PASS_ENTRIES {"gemm_experts_passes", "group_pairs"}, {"gemm_experts_passes", "mix_slots"}
#define TILE_ENTRY(decoder, m, n, k, threads) {KD_DECODER_##decoder, m, n, k, threads},
#define TILE_SYMBOL(decoder, module, id, m, n, k, dynamic_stages) \
    {module, "gemm_experts_" #id "_" #decoder,                    \
     (dynamic_stages) * KD_QUANT_STAGE_BYTES(m, n, k, KD_TRAITS_##decoder)},
#define TILE_SYMBOLS(module, id, ...) \
    KD_FEW_DECODERS(TILE_SYMBOL, module, id, __VA_ARGS__) SYMBOL(i8, module, "gemm_experts_" #id)
#define TILES(feature, module, unit, dynamic_stages, id, m, n, k, rows, columns, groups)          \
    {.name = #id,                                                                                 \
     .summary = "sorts the tokens by expert, for " #m " x " #n " tiles on " unit,                 \
     .constraints = "a block format or i8, " ALIGNED ", n a multiple of 4",                       \
     .needs = (feature),                                                                          \
     KD_ENTRIES(PASS_ENTRIES, TILE_SYMBOLS("gemm_experts_" module, id, m, n, k, dynamic_stages)), \
     .variant = (const entry[]){AND_I8(KD_FEW_DECODERS, TILE_ENTRY, m, n, k,                      \
                                       KD_TILE_THREADS(m, n, rows, columns))},                    \
     .decline = DECLINE_TILES,                                                                    \
     .run = run_tiles},
#define DL(...) TILES(KD_ON_GPU, "dl", "the dot4 instruction", 0, __VA_ARGS__)
#define MFMA(...) TILES(KD_ON_MFMA, "mfma", "the matrix cores", 0, __VA_ARGS__)
#define WMMA(...) TILES(KD_ON_WMMA, "wmma", "the matrix cores", 0, __VA_ARGS__)
#define MMA(...) TILES(KD_ON_SM80, "mma", "the tensor cores", 2, __VA_ARGS__)
#define BF16_ENTRY(decoder, m) \
    {KD_DECODER_##decoder, m, KD_BF16_TILE_N, KD_BF16_TILE_K, KD_BF16_THREADS, true},
#define BF16_SYMBOL(decoder, id, m) \
    {"gemm_experts_bf16", "gemm_experts_" #id "_" #decoder, KD_BF16_STAGES * KD_BF16_STAGE_BYTES(m)},
#define BF16(id, m, groups)                                                                      \
    {.name = #id,                                                                                \
     .summary = "sorts the tokens by expert, for " #m " x 128 tiles on wgmma, in bf16",          \
     .constraints = "precision=bf16, " KD_TUNED_FORMAT_NAMES ", " ALIGNED ", n a multiple of 4", \
     .needs = KD_ON_SM90,                                                                        \
     KD_ENTRIES(PASS_ENTRIES, KD_TUNED_DECODERS(BF16_SYMBOL, id, m)),                            \
     .variant = (const entry[]){KD_TUNED_DECODERS(BF16_ENTRY, m)},                               \
     .decline = DECLINE_TILES,                                                                   \
     .run = run_tiles},
#define WGMMA_I8_SYMBOL(symbol) {"gemm_experts_i8", symbol, KD_I8_SHARED_BYTES}
#define WGMMA_I8(limits, decline_fn, run_fn, ...)                                      \
    {.name = "wgmma_160x256",                                                          \
     .summary = "sorts the tokens by expert, for persistent 160 x 256 tiles on wgmma", \
     .constraints = "i8, " ALIGNED " and a multiple of 16, n a multiple of 4" limits,  \
     .needs = KD_ON_SM90,                                                              \
     KD_ENTRIES(PASS_ENTRIES, __VA_ARGS__),                                            \
     .variant = wgmma_i8_entries,                                                      \
     .decline = (decline_fn),                                                          \
     .run = (run_fn)}
#define WGMMA_I8_ENTRY \
    {KD_DECODER_i8, KD_I8_TILE_M, KD_I8_TILE_N, KD_I8_TILE_K, KD_I8_THREADS, .persistent = true}
static const entry wgmma_i8_entries[] = {WGMMA_I8_ENTRY, WGMMA_I8_ENTRY};

#define ALL_TILES                 \
    KD_EXPERT_DL_VARIANTS(DL)     \
    KD_EXPERT_MFMA_VARIANTS(MFMA) \
    KD_EXPERT_WMMA_VARIANTS(WMMA) KD_EXPERT_MMA_VARIANTS(MMA) KD_EXPERT_BF16_VARIANTS(BF16)

#define DECLINE_TILES decline_expert_tiles
static const kd_kernel expert_kernels[] = {
    EXPERT_GEMV("generic", "a GEMV for each slot of each token, with any strides", "none", NULL,
                KD_ONE_DECODER, 1),
    EXPERT_GEMV("dl_gemv", "a GEMV for each slot of each token", ALIGNED " and a multiple of 8", decline_gemv,
                KD_OWN_DECODERS, KD_EXPERT_GEMV_ROWS),
    {.name = "float_64x128",
     .summary = "sorts the tokens by expert, for 64 x 128 tiles of floats",
     .constraints = "f32, f16 or bf16, " ALIGNED " and a multiple of 8, n a multiple of 4",
     .needs = KD_ON_GPU,
     KD_ENTRIES(PASS_ENTRIES, {"gemm_experts_float", "gemm_experts_tiled_floats"}),
     .variant = &(const entry){KD_DECODER_floats, KD_FLOAT_TILE_M, KD_FLOAT_TILE_N,
                               .threads = KD_FLOAT_TILE_THREADS},
     .decline = decline_expert_tiles,
     .run = run_tiles},
    WGMMA_I8("", decline_expert_tiles, run_tiles, WGMMA_I8_SYMBOL("gemm_experts_wgmma_i8")),
    ALL_TILES};
#undef DECLINE_TILES

#define WGMMA_GLU                                                              \
    WGMMA_I8(", ids, no q, glu=silu or oai", decline_wgmma_glu, run_wgmma_glu, \
             WGMMA_I8_SYMBOL("gemm_glu_wgmma_i8_silu"), WGMMA_I8_SYMBOL("gemm_glu_wgmma_i8_oai"))
#define DECLINE_TILES decline_glu_tiles
static const kd_kernel glu_kernels[] = {ALL_GLU_GEMVS ALL_TILES WGMMA_GLU};

extern const kd_kernel_list kd_gemm_experts_cpu_kernels, kd_gemm_glu_cpu_kernels;
KD_KERNEL_LIST(kd_gemm_experts_kernels, expert_kernels, &kd_gemm_experts_cpu_kernels);
KD_KERNEL_LIST(kd_gemm_glu_kernels, glu_kernels, &kd_gemm_glu_cpu_kernels);
