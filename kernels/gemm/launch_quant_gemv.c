/* Launches gemm_quant's GEMVs on GPUs. */
#include "gemm/gpu/quant/sm80/gemv_stages.h"
#include "gemm/launch_quant.h"

#include <math.h>

enum {
    BUSY_THREADS = 768,           /* of a compute unit, with which a GEMV keeps memory busy */
    SHORT_WORKGROUP = 20 << 10,   /* bytes of weights; an H100 is quickest with many such workgroups */
    DL_PREFETCH_BYTES = 16 << 10, /* of a workgroup */
    MMA_PREFETCH_BYTES = 32 << 10
};

static const int32_t k_waves_candidates[] = {0, 1, 2, 4, 8};

static const kd_param_info k_waves_param = {.name = "k_waves",
                                            .summary =
                                                "waves of a workgroup that share their rows' K, rounded down "
                                                "to a power of two that fits; 0 takes what fills the device",
                                            .max = 8,
                                            .candidate_count = KD_COUNT(k_waves_candidates),
                                            .candidates = k_waves_candidates};

static const kd_quant_entry *entry_at(const kd_request *request, int index) {
    return (const kd_quant_entry *)request->kernel->variant + index;
}

/* -1 if the launcher is to choose. */
static int k_waves_asked(const kd_request *request) {
    const int asked = request->kernel->param_count ? request->params[0] : 0;
    return asked ? 31 - __builtin_clz(kd_min(asked, KD_GEMV_THREADS / request->target->wave)) : -1;
}

static int64_t row_bytes_of(const kd_gemm_work *work) {
    const kd_block_layout layout = kd_layout_of(work->format);
    return kd_div(work->k, layout.length) * kd_block_bytes(&layout);
}

/* Each workgroup prefetches the first `bytes` of its weights. */
static kd_status launch_gemv(const kd_job *job, const kd_gemm_tiling *tiling, kd_gemm_work work,
                             int64_t bytes) {
    const kd_block_layout layout = kd_layout_of(work.format);
    const int64_t blocks = kd_min(row_bytes_of(&work), bytes / tiling->n) / kd_block_bytes(&layout);
    for (int which = 0; which < KD_PLANES; which++)
        work.prefetch_bytes[which] = blocks * layout.plane[which].bytes;
    return kd_launch_tiles(job, tiling, &work);
}

/* ---- dl_gemv ---- */

/* Enough to keep memory busy. */
static int k_waves_to_fill(const kd_request *request, const kd_quant_entry *of, int64_t wave_rows,
                           int64_t row_bytes) {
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

static kd_status run_dl_gemv(const kd_job *job, const void *untyped) {
    const kd_gemm_work *work = untyped;
    const int index = kd_find_quant_entry(&job->request, 0), wave = job->request.target->wave;
    const kd_quant_entry *of = entry_at(&job->request, index);
    const int wave_rows = wave == 64 ? of->wide_n : of->n, asked = k_waves_asked(&job->request);
    const int log2 = asked < 0 ? k_waves_to_fill(&job->request, of, wave_rows, row_bytes_of(work)) : asked;
    const int rows = wave_rows * (KD_GEMV_THREADS / wave) >> log2;
    const kd_gemm_tiling tiling = {
        of->m, rows, of->k, KD_GEMV_THREADS, .split_k = 1, .entry = index, .k_waves_log2 = log2};
    return launch_gemv(job, &tiling, *work, DL_PREFETCH_BYTES);
}

/* ---- mma_gemv ---- */

enum { MOST_K_WAVES_LOG2 = 3 };

static uint32_t stages_bytes(const kd_quant_entry *of, int log2) {
    return kd_gemv_a_stages_at(kd_gemv_stages_of(of->decoder, of->m, of->n), 1 << log2);
}

/* With so much shared memory, a workgroup has its compute unit to itself. */
static uint32_t lone_bytes(const kd_request *request) {
    return kd_shared_limit(request->target->features) / 2;
}

static const char *decline_mma_gemv(const kd_request *request, uint64_t *workspace_bytes) {
    const int index = kd_find_quant_entry(request, 0);
    if (index < 0)
        return "is not built for this format";
    if (stages_bytes(entry_at(request, index), 1) > kd_shared_limit(request->target->features))
        return "needs more shared memory for this format";
    return kd_decline_quant(request, workspace_bytes);
}

static double workgroups_of(const kd_request *request, const kd_quant_entry *of, int log2) {
    const int64_t *key = request->problem->key;
    return (double)key[KD_KEY_BATCH] * (double)kd_ceil_div(key[KD_KEY_M], of->m) *
           (double)kd_ceil_div(key[KD_KEY_N], of->n << (MOST_K_WAVES_LOG2 - log2));
}

/* The busiest compute unit sets the time. */
static int k_waves_to_balance(const kd_request *request, const kd_quant_entry *of, int most) {
    enum { STEP = 10, LONE_STEP = 13, OVERHEAD = 15 }; /* of a workgroup, relative to each other on an H100 */
    const int64_t *key = request->problem->key;
    const int step = kd_gemv_stages_of(of->decoder, of->m, of->n).groups * KD_GROUP_WEIGHTS;
    double least = INFINITY;
    int best = 1; /* workgroups of the most rows are slow even where they balance */
    for (int log2 = best; log2 <= most; log2++) {
        const double turns = ceil(workgroups_of(request, of, log2) / (double)key[KD_KEY_COMPUTE_UNITS]);
        const bool in_pairs = turns > 1 && stages_bytes(of, log2) < lone_bytes(request);
        const double steps = (double)kd_ceil_div(key[KD_KEY_K], step << log2);
        const double cost = turns * (steps * (in_pairs ? STEP : LONE_STEP) + OVERHEAD);
        if (cost < least) {
            least = cost;
            best = log2;
        }
    }
    return best;
}

static kd_status run_mma_gemv(const kd_job *job, const void *work) {
    const kd_request *request = &job->request;
    const int index = kd_find_quant_entry(request, 0);
    const kd_quant_entry *of = entry_at(request, index);
    int most = MOST_K_WAVES_LOG2;
    while (stages_bytes(of, most) > kd_shared_limit(request->target->features))
        most--;
    const int asked = k_waves_asked(request);
    const int log2 = asked < 0 ? k_waves_to_balance(request, of, most) : (int)kd_min(asked, most);
    /* Workgroups start wherever the previous kernel leaves room first. Where there are enough compute units
     * for one each, they take over half the shared memory, so that no two end up together. */
    const bool alone =
        workgroups_of(request, of, log2) <= (double)request->problem->key[KD_KEY_COMPUTE_UNITS];
    const int rows = of->n << (MOST_K_WAVES_LOG2 - log2);
    kd_gemm_tiling tiling = {
        of->m, rows, of->k, KD_GEMV_THREADS, .split_k = 1, .entry = index, .k_waves_log2 = log2};
    tiling.shared_bytes = kd_max(stages_bytes(of, log2), alone ? lone_bytes(request) : 0);
    return launch_gemv(job, &tiling, *(const kd_gemm_work *)work, MMA_PREFETCH_BYTES);
}

#define GEMV_ENTRY(decoder, m, rows, lanes)                                      \
    {KD_DECODER_##decoder, m, (rows) * 32 / (lanes), (lanes) * KD_GROUP_WEIGHTS, \
     .wide_n = KD_GEMV_LANE_ROWS(64, m, rows) * 64 / (lanes)},
#define GEMV_SYMBOL(decoder, m, module, name) {module, "gemm_quant_" name "_" #m "_" #decoder},
#define DL_GEMV_ENTRIES(m, decoders, rows, ...) decoders(GEMV_ENTRY, m, rows, KD_DL_GEMV_LANES)
#define DL_GEMV_SYMBOLS(m, decoders, ...) decoders(GEMV_SYMBOL, m, "gemm_quant_gemv", "dl_gemv")
#define MMA_GEMV_ENTRY(decoder, name, m, rows) GEMV_ENTRY(decoder, m, rows, KD_MMA_GEMV_LANES)
#define MMA_GEMV_SYMBOL(decoder, name, m, rows) \
    {"gemm_quant_mma_gemv", "gemm_quant_" #name "_" #m "_" #decoder, KD_ANY_SHARED_BYTES},

#define GEMV(id, entries, symbols, ...)            \
    {.name = #id,                                  \
     .params = &k_waves_param,                     \
     .param_count = 1,                             \
     KD_ENTRIES(symbols),                          \
     .variant = (const kd_quant_entry[]){entries}, \
     __VA_ARGS__},
#define MMA_GEMV(id, rows, decoders)                                                                    \
    GEMV(id, KD_QUANT_MMA_GEMV_ENTRIES(MMA_GEMV_ENTRY, id, rows, decoders),                             \
         KD_QUANT_MMA_GEMV_ENTRIES(MMA_GEMV_SYMBOL, id, rows, decoders),                                \
         .summary = "decode on the tensor cores, with so many rows of weights to a warp; "              \
                    "reads each weight once for up to 16 rows of a",                                    \
         .constraints = KD_CONSTRAINTS_OF_##decoders, .needs = KD_ON_SM80, .decline = decline_mma_gemv, \
         .run = run_mma_gemv)

/* clang-format off */
static const kd_kernel kernels[] = {
    {.name = "generic",
     .summary = "a row of a at a time, on the dot4 instruction",
     .constraints = "none",
     .needs = KD_ON_GPU,
     KD_ENTRIES(DL_GEMV_SYMBOLS(1, KD_ONE_DECODER)),
     .variant = (const kd_quant_entry[]){DL_GEMV_ENTRIES(1, KD_ONE_DECODER, 1, 1)},
     .run = run_dl_gemv},
    GEMV(dl_gemv, KD_QUANT_DL_GEMV_VARIANTS(DL_GEMV_ENTRIES), KD_QUANT_DL_GEMV_VARIANTS(DL_GEMV_SYMBOLS),
         .summary = "decode on the dot4 instruction; reads each weight once for up to 8 rows of a",
         .constraints = KD_QUANT_CONSTRAINTS, .needs = KD_ON_GPU, .decline = kd_decline_quant, .run = run_dl_gemv)
    KD_QUANT_MMA_GEMV_VARIANTS(MMA_GEMV)};
/* clang-format on */

extern const kd_kernel_list kd_gemm_quant_tiled_kernels;
KD_KERNEL_LIST(kd_gemm_quant_kernels, kernels, &kd_gemm_quant_tiled_kernels);
