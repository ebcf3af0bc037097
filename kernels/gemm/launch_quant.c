/* Launches gemm_quant's GPU kernels. */
#include "gemm/gpu/quant/variants.h"
#include "gemm/launch_grid.h"

#include <math.h>

enum {
    BUSY_THREADS = 768,         /* of a compute unit, with which a GEMV keeps memory busy */
    SHORT_WORKGROUP = 20 << 10, /* bytes of weights; an H100 is quickest with many such workgroups */
    PREFETCH_BYTES = 16 << 10   /* of a workgroup */
};

/* What one entry of a kernel was compiled for. */
typedef struct entry {
    int decoder;
    int m, n, k, threads; /* a GEMV's n and k are those of 32 lanes in one step */
    int wide_n;           /* and this is its n for 64 lanes */
} entry;

/* The first that takes the format and holds m, or else the last that takes the format. */
static int find_entry(const kd_request *request, int first) {
    const entry *entries = request->kernel->variant;
    const int32_t format = (int32_t)request->problem->key[KD_KEY_FORMAT];
    int found = -1;
    for (int i = 0; i < request->kernel->entry_count - first; i++) {
        if (kd_decoder_takes(entries[i].decoder, format) && (found < 0 || entries[i].m > entries[found].m)) {
            found = i;
            if (entries[i].m >= request->problem->key[KD_KEY_M])
                break;
        }
    }
    return found;
}

static const char *decline_operands(const kd_request *request, uint64_t *workspace_bytes) {
    (void)workspace_bytes;
    if (request->problem->key[KD_KEY_LAYOUT] != KD_LAYOUT_ALIGNED)
        return "needs layout=aligned";
    return request->problem->key[KD_KEY_K] ? NULL : "needs k > 0";
}

static const int32_t k_waves_candidates[] = {0, 1, 2, 4, 8};

static const kd_param_info k_waves_param = {.name = "k_waves",
                                            .summary =
                                                "waves of a workgroup that share their rows' K, rounded down "
                                                "to a power of two; 0 takes what fills the device",
                                            .max = 8,
                                            .candidate_count = KD_COUNT(k_waves_candidates),
                                            .candidates = k_waves_candidates};

/* On dot4, enough to keep memory busy. */
static int k_waves_to_fill(const kd_request *request, const entry *of, int64_t wave_rows, int64_t row_bytes) {
    const int64_t *key = request->problem->key;
    const int wave = request->target->wave, most = __builtin_ctz(KD_GEMV_THREADS / wave);
    const int64_t repeats = kd_min(key[KD_KEY_BATCH] * kd_ceil_div(key[KD_KEY_M], of->m), BUSY_THREADS);
    const int64_t threads = kd_min(kd_ceil_div(key[KD_KEY_N], wave_rows), INT32_MAX) * wave * repeats;
    /* With more rows of a, fewer threads fit a compute unit, and reading a for few weights costs more. */
    const bool few = of->m == 1, wants_short = few && request->target->kind == KD_DEVICE_CUDA;
    const int64_t enough = key[KD_KEY_COMPUTE_UNITS] * (few ? BUSY_THREADS : BUSY_THREADS / 2);
    int log2 = 0;
    while (log2 < most && of->k << log2 < key[KD_KEY_K] &&
           (threads << log2 < enough ||
            (wants_short && (wave_rows << (most - log2)) * row_bytes > SHORT_WORKGROUP)))
        log2++;
    return log2;
}

/* On the tensor cores memory is not the bound, and the busiest compute unit sets the time. */
static int k_waves_to_balance(const kd_request *request, const entry *of) {
    enum { STEP = 10, LONE_STEP = 13, OVERHEAD = 15 }; /* of a workgroup, relative to each other on an H100 */
    const int64_t *key = request->problem->key;
    const int most = __builtin_ctz(KD_GEMV_THREADS / request->target->wave);
    const double repeats = (double)key[KD_KEY_BATCH] * (double)kd_ceil_div(key[KD_KEY_M], of->m);
    double least = INFINITY;
    int best = 1; /* workgroups of the most rows are slow even where they balance */
    for (int log2 = best; log2 <= most; log2++) {
        const double turns = ceil(repeats * (double)kd_ceil_div(key[KD_KEY_N], of->n << (most - log2)) /
                                  (double)key[KD_KEY_COMPUTE_UNITS]);
        const double cost =
            turns *
            (double)(kd_ceil_div(key[KD_KEY_K], of->k << log2) * (turns > 1 ? STEP : LONE_STEP) + OVERHEAD);
        if (cost < least) {
            least = cost;
            best = log2;
        }
    }
    return best;
}

static int k_waves_log2(const kd_request *request, const entry *of, int64_t wave_rows, int64_t row_bytes) {
    const int asked = request->kernel->param_count ? request->params[0] : 0;
    if (asked)
        return 31 - __builtin_clz(kd_min(asked, KD_GEMV_THREADS / request->target->wave));
    return request->kernel->needs & KD_ON_SM80 ? k_waves_to_balance(request, of)
                                               : k_waves_to_fill(request, of, wave_rows, row_bytes);
}

static kd_status run_gemv(const kd_job *job, const void *untyped) {
    kd_gemm_work work = *(const kd_gemm_work *)untyped;
    const int index = find_entry(&job->request, 0), wave = job->request.target->wave;
    const entry *of = (const entry *)job->request.kernel->variant + index;
    const kd_block_layout layout = kd_layout_of(work.format);
    const int64_t row_blocks = kd_div(work.k, layout.length), block_bytes = kd_block_bytes(&layout);
    const int wave_rows = wave == 64 ? of->wide_n : of->n;
    const int log2 = k_waves_log2(&job->request, of, wave_rows, row_blocks * block_bytes);
    const int rows = wave_rows * (KD_GEMV_THREADS / wave) >> log2;
    const int64_t blocks = kd_min(row_blocks, PREFETCH_BYTES / (rows * block_bytes));
    for (int which = 0; which < KD_PLANES; which++)
        work.prefetch_bytes[which] = blocks * layout.plane[which].bytes;
    const kd_gemm_tiling tiling = {
        of->m, rows, of->k, KD_GEMV_THREADS, .split_k = 1, .entry = index, .k_waves_log2 = log2};
    return kd_launch_tiles(job, &tiling, &work);
}

static kd_gemm_tiling tiling_of(const kd_request *request) {
    const entry *of = request->kernel->variant;
    return (kd_gemm_tiling){of->m, of->n, of->k, of->threads, .split_k = request->params[0]};
}

static const char *decline_tiled(const kd_request *request, uint64_t *workspace_bytes) {
    const kd_gemm_tiling tiling = tiling_of(request);
    *workspace_bytes = kd_split_k_bytes(&tiling, request->problem);
    return decline_operands(request, workspace_bytes);
}

static const char *decline_bf16(const kd_request *request, uint64_t *workspace_bytes) {
    if (request->problem->key[KD_KEY_PRECISION] != KD_PRECISION_BF16)
        return "needs precision=bf16";
    if (find_entry(request, KD_MODE_COUNT) < 0)
        return "is not built for this format";
    return decline_tiled(request, workspace_bytes);
}

static kd_status run_tiled(const kd_job *job, const void *work) {
    kd_gemm_tiling tiling = tiling_of(&job->request);
    tiling.entry = KD_MODE_COUNT + find_entry(&job->request, KD_MODE_COUNT);
    return kd_launch_tiles(job, &tiling, work);
}

#define ALIGNED "layout=aligned, k > 0"

#define GEMV_ENTRY(decoder, m, rows, lanes)                                      \
    {KD_DECODER_##decoder, m, (rows) * 32 / (lanes), (lanes) * KD_GROUP_WEIGHTS, \
     .wide_n = KD_GEMV_LANE_ROWS(64, m, rows) * 64 / (lanes)},
#define GEMV_SYMBOL(decoder, m, module, name) {module, "gemm_quant_" name "_" #m "_" #decoder},
#define DL_GEMV_ENTRIES(m, decoders, rows, ...) decoders(GEMV_ENTRY, m, rows, KD_DL_GEMV_LANES)
#define DL_GEMV_SYMBOLS(m, decoders, ...) decoders(GEMV_SYMBOL, m, "gemm_quant_gemv", "dl_gemv")
#define MMA_GEMV_ENTRY(decoder, name, m, rows) GEMV_ENTRY(decoder, m, rows, KD_MMA_GEMV_LANES)
#define MMA_GEMV_SYMBOL(decoder, name, m, rows)                      \
    {"gemm_quant_mma_gemv", "gemm_quant_" #name "_" #m "_" #decoder, \
     KD_GEMV_THREADS / 32 * KD_MMA_GEMV_STAGE_BYTES(KD_DECODER_##decoder, KD_TRAITS_##decoder, m, rows)},

#define GEMV(id, feature, text, entries, symbols) \
    {.name = #id,                                 \
     .summary = (text),                           \
     .constraints = ALIGNED,                      \
     .needs = (feature),                          \
     .params = &k_waves_param,                    \
     .param_count = 1,                            \
     KD_ENTRIES(symbols),                         \
     .variant = (const entry[]){entries},         \
     .decline = decline_operands,                 \
     .run = run_gemv},
#define MMA_GEMV(id, rows)                                                                                 \
    GEMV(id, KD_ON_SM80,                                                                                   \
         "decode on the tensor cores, with so many rows of weights to a warp; reads each weight once for " \
         "up to 16 rows of a",                                                                             \
         KD_QUANT_MMA_GEMV_ENTRIES(MMA_GEMV_ENTRY, id, rows),                                              \
         KD_QUANT_MMA_GEMV_ENTRIES(MMA_GEMV_SYMBOL, id, rows))

#define TILED_ENTRY(decoder, m, n, k, threads) {KD_DECODER_##decoder, m, n, k, threads},
#define TILED_SYMBOL(decoder, module, id, m, n, k, dynamic_stages) \
    {module, "gemm_quant_" #id "_" #decoder,                       \
     (dynamic_stages) * KD_QUANT_STAGE_BYTES(m, n, k, KD_TRAITS_##decoder)},

#define TILED(feature, module, unit, dynamic_stages, id, m, n, k, rows, columns, groups)               \
    {.name = #id,                                                                                      \
     .summary = #m " x " #n " tiles on " unit,                                                         \
     .constraints = ALIGNED,                                                                           \
     .needs = (feature),                                                                               \
     .params = &kd_split_k_param,                                                                      \
     .param_count = 1,                                                                                 \
     KD_ENTRIES(KD_REDUCE_ENTRIES,                                                                     \
                KD_FEW_DECODERS(TILED_SYMBOL, "gemm_quant_" module, id, m, n, k, dynamic_stages)),     \
     .variant =                                                                                        \
         (const entry[]){KD_FEW_DECODERS(TILED_ENTRY, m, n, k, KD_TILE_THREADS(m, n, rows, columns))}, \
     .decline = decline_tiled,                                                                         \
     .run = run_tiled},
#define DL(...) TILED(KD_ON_GPU, "dl", "the dot4 instruction", 0, __VA_ARGS__)
#define MFMA(...) TILED(KD_ON_MFMA, "mfma", "the matrix cores", 0, __VA_ARGS__)
#define CDNA3(...) TILED(KD_ON_CDNA3, "cdna3", "the matrix cores", 0, __VA_ARGS__)
#define WMMA(...) TILED(KD_ON_WMMA, "wmma", "the matrix cores", 0, __VA_ARGS__)
#define MMA(...) TILED(KD_ON_SM80, "mma", "the tensor cores", 2, __VA_ARGS__)

#define BF16_SYMBOL(decoder, id, m) \
    {"gemm_quant_bf16", "gemm_quant_" #id "_" #decoder, KD_BF16_STAGES * KD_BF16_STAGE_BYTES(m)},
#define BF16(id, m, groups)                                                                       \
    {.name = #id,                                                                                 \
     .summary = #m " x 128 tiles on wgmma, with both sides rounded to bf16",                      \
     .constraints = "precision=bf16, " KD_TUNED_FORMAT_NAMES ", " ALIGNED,                        \
     .needs = KD_ON_SM90,                                                                         \
     .params = &kd_split_k_param,                                                                 \
     .param_count = 1,                                                                            \
     KD_ENTRIES(KD_REDUCE_ENTRIES, KD_TUNED_DECODERS(BF16_SYMBOL, id, m)),                        \
     .variant = (const entry[]){KD_TUNED_DECODERS(TILED_ENTRY, m, KD_BF16_TILE_N, KD_BF16_TILE_K, \
                                                  KD_BF16_THREADS)},                              \
     .decline = decline_bf16,                                                                     \
     .run = run_tiled},

/* clang-format off */
static const kd_kernel kernels[] = {
    {.name = "generic",
     .summary = "a row of a at a time, on the dot4 instruction",
     .constraints = "none",
     .needs = KD_ON_GPU,
     KD_ENTRIES(DL_GEMV_SYMBOLS(1, KD_ONE_DECODER)),
     .variant = (const entry[]){DL_GEMV_ENTRIES(1, KD_ONE_DECODER, 1, 1)},
     .run = run_gemv},
    GEMV(dl_gemv, KD_ON_GPU, "decode on the dot4 instruction; reads each weight once for up to 8 rows of a",
         KD_QUANT_DL_GEMV_VARIANTS(DL_GEMV_ENTRIES), KD_QUANT_DL_GEMV_VARIANTS(DL_GEMV_SYMBOLS))
    KD_QUANT_MMA_GEMV_VARIANTS(MMA_GEMV)
    KD_QUANT_DL_VARIANTS(DL)
    KD_QUANT_MFMA_VARIANTS(MFMA)
    KD_QUANT_CDNA3_VARIANTS(CDNA3)
    KD_QUANT_WMMA_VARIANTS(WMMA)
    KD_QUANT_MMA_VARIANTS(MMA)
    KD_QUANT_BF16_VARIANTS(BF16)};
/* clang-format on */

extern const kd_kernel_list kd_gemm_quant_sm90_kernels;
KD_KERNEL_LIST(kd_gemm_quant_kernels, kernels, &kd_gemm_quant_sm90_kernels);
