/* Launches gemm_i8's kernels of gpu/gemv/ and gpu/tiled/. */
#include "formats/formats.h"
#include "gemm/gpu/gemv/variants.h"
#include "gemm/gpu/tiled/variants.h"
#include "gemm/launch_grid.h"

static enum kd_format format_of(const kd_request *request) {
    return kd_format_of((int32_t)request->problem->key[KD_KEY_WEIGHTS]);
}

static bool is_blocked(const kd_request *request) {
    return request->problem->key[KD_KEY_SCALES] == KD_SCALES_32;
}

static kd_status run_generic(const kd_job *job, const void *work) {
    int entry = is_blocked(&job->request) * KD_FORMAT_COUNT + format_of(&job->request);
    kd_gemm_tiling tiling = {KD_GENERIC_SIDE,    KD_GENERIC_SIDE, KD_GEMM_BLOCK,
                             KD_GENERIC_THREADS, .split_k = 1,    .entry = entry};
    return kd_launch_tiles(job, &tiling, work);
}

/* What all but the generic kernel ask of a and b. AMD's 16-byte loads take any address. */
static const char *decline_operands(const kd_request *request) {
    const int64_t *key = request->problem->key;
    if (key[KD_KEY_LAYOUT] == KD_LAYOUT_STRIDED)
        return "needs a and b dense along k";
    if (key[KD_KEY_LAYOUT] == KD_LAYOUT_DENSE && request->target->kind != KD_DEVICE_HIP)
        return "needs the rows of a and b to start on 16 bytes";
    if (is_blocked(request) && KD_KEYS_HAVE_ZERO_POINT(key))
        return "takes neither u8 nor a_zero with block scales";
    return NULL;
}

typedef struct gemv_variant {
    enum kd_gemm_mode mode;
    enum kd_format format;
    int m, n, threads;
} gemv_variant;

#define GEMV_VARIANT(m, mode, format, lanes, teams, ...) \
    {KD_MODE_##mode, KD_FORMAT_##format, m, (teams) * KD_GEMV_ROWS, (lanes) * (teams)},

static const gemv_variant gemv_variants[] = {KD_GEMV_VARIANTS(GEMV_VARIANT)};

static const char *decline_gemv(const kd_request *request, uint64_t *workspace_bytes) {
    (void)workspace_bytes;
    const int64_t *key = request->problem->key;
    if (key[KD_KEY_M] > KD_GEMV_MAX_M)
        return "takes m up to 16";
    if (format_of(request) != KD_FORMAT_i8 && !is_blocked(request))
        return "takes i4 weights with block scales only";
    return decline_operands(request);
}

/* The smallest entry that holds m, or else the largest. */
static kd_status run_gemv(const kd_job *job, const void *untyped) {
    const kd_gemm_work *work = untyped;
    kd_gemm_tiling tiling = {0};
    for (int entry = 0; entry < KD_COUNT(gemv_variants) && tiling.m < work->m; entry++) {
        const gemv_variant *v = &gemv_variants[entry];
        if (v->mode == kd_mode_of(work) && v->format == format_of(&job->request))
            tiling = (kd_gemm_tiling){v->m,         v->n,           KD_CHUNK_BYTES,       v->threads,
                                      .split_k = 1, .entry = entry, .one_tile_high = true};
    }
    return kd_launch_tiles(job, &tiling, work);
}

typedef struct tiled_variant {
    int m, n, k, threads;
    bool blocked;
} tiled_variant;

static kd_gemm_tiling tiling_of(const kd_request *request) {
    const tiled_variant *tile = request->kernel->variant;
    /* Where the split is needed for accuracy, no large m may send the call to the generic kernel. */
    bool must_split = tile->blocked && request->problem->key[KD_KEY_K] > KD_LONGEST_BLOCKED_SUM;
    kd_gemm_tiling tiling = {
        tile->m, tile->n, tile->k, tile->threads, request->params[0], .in_bands = must_split};
    tiling.entry = KD_MODE_COUNT + format_of(request);
    tiling.has_zero_point = KD_KEYS_HAVE_ZERO_POINT(request->problem->key);
    return tiling;
}

static const char *decline_tiled(const kd_request *request, uint64_t *workspace_bytes) {
    const tiled_variant *tile = request->kernel->variant;
    const int64_t *key = request->problem->key;
    kd_gemm_tiling tiling = tiling_of(request);
    if (tile->blocked != is_blocked(request))
        return tile->blocked ? "needs block scales" : "takes no block scales";
    if (tile->blocked && key[KD_KEY_K] > (int64_t)KD_LONGEST_BLOCKED_SUM * tiling.split_k)
        return "takes k up to 20480 times split_k";
    *workspace_bytes = kd_split_k_bytes(&tiling, request->problem);
    return decline_operands(request);
}

static kd_status run_tiled(const kd_job *job, const void *work) {
    kd_gemm_tiling tiling = tiling_of(&job->request);
    return kd_launch_tiles(job, &tiling, work);
}

#define DENSE "a and b dense along k (on NVIDIA with rows on 16 bytes)"

#define FORMAT_ENTRY(format, dtype, bits, shift, module, symbol) {module, symbol "_" #format},
#define GEMV_ENTRY(m, mode, format, ...) {"gemm_gemv", "gemm_i8_gemv_" #m "_" #mode "_" #format},

#define TILED(feature, module, unit, id, m, n, k, rows, columns, stages, groups, blocked)                \
    {.name = #id,                                                                                        \
     .summary = #m " x " #n " tiles on " unit,                                                           \
     .constraints = (blocked) ? "block scales; a i8 without a_zero; k up to 20480 times split_k; " DENSE \
                              : "no block scales; " DENSE,                                               \
     .needs = (feature),                                                                                 \
     .params = &kd_split_k_param,                                                                        \
     .param_count = 1,                                                                                   \
     KD_ENTRIES(KD_REDUCE_ENTRIES, KD_FORMATS(FORMAT_ENTRY, "gemm_" module, "gemm_i8_" #id)),            \
     .variant = &(const tiled_variant){m, n, k, KD_TILE_THREADS(m, n, rows, columns), blocked},          \
     .decline = decline_tiled,                                                                           \
     .run = run_tiled},
#define DL(...) TILED(KD_ON_GPU, "dl", "the dot4 instruction", __VA_ARGS__)
#define MFMA(...) TILED(KD_ON_MFMA, "mfma", "the matrix cores", __VA_ARGS__)
#define CDNA3(...) TILED(KD_ON_CDNA3, "cdna3", "the matrix cores", __VA_ARGS__)
#define CDNA4(...) TILED(KD_ON_CDNA4, "cdna4", "the matrix cores", __VA_ARGS__)
#define WMMA(...) TILED(KD_ON_WMMA, "wmma", "the matrix cores", __VA_ARGS__)

static const kd_kernel kernels[] = {
    {.name = "generic",
     .summary = "64 x 64 tiles on the dot4 instruction, gathered byte by byte",
     .constraints = "none",
     .needs = KD_ON_GPU,
     KD_ENTRIES(KD_FORMATS(FORMAT_ENTRY, "gemm_generic", "gemm_i8_generic_row")
                    KD_FORMATS(FORMAT_ENTRY, "gemm_generic", "gemm_i8_generic_b32")),
     .run = run_generic},
    {.name = "dl_gemv",
     .summary = "decode on the dot4 instruction; reads each weight once",
     .constraints = "m up to 16; " DENSE "; with block scales a i8 without a_zero, otherwise b i8",
     .needs = KD_ON_GPU,
     KD_ENTRIES(KD_GEMV_VARIANTS(GEMV_ENTRY)),
     .decline = decline_gemv,
     .run = run_gemv},
    KD_DL_VARIANTS(DL) KD_MFMA_VARIANTS(MFMA) KD_CDNA3_VARIANTS(CDNA3) KD_CDNA4_VARIANTS(CDNA4)
        KD_WMMA_VARIANTS(WMMA)};

extern const kd_kernel_list kd_gemm_i8_cpu_kernels;
KD_KERNEL_LIST(kd_gemm_i8_kernels, kernels, &kd_gemm_i8_cpu_kernels);
