/* The GEMM kernels that come from kernels/gemm/gpu/tiled/variants.h, and the generic one. */
#include "gemm/launch_grid.h"
#include "gemm/gpu/tiled/variants.h"
#include "kernel.h"

static kd_status run_generic(const kd_job *job, const void *work) {
    static const kd_gemm_tiling tiling = {KD_GENERIC_SIDE, KD_GENERIC_SIDE, KD_GEMM_BLOCK, KD_GENERIC_THREADS,
                                          1};
    return kd_launch_tiles(job, &tiling, work);
}

/* What all but the generic kernel ask of a and b. AMD's 16-byte loads take any address. */
static const char *decline_operands(const kd_request *request) {
    const int64_t *key = request->problem->key;
    if (key[KD_KEY_LAYOUT] == KD_LAYOUT_STRIDED)
        return "needs a and b dense along k";
    if (key[KD_KEY_LAYOUT] == KD_LAYOUT_DENSE && request->target->kind != KD_DEVICE_HIP)
        return "needs the rows of a and b to start on 16 bytes";
    if (key[KD_KEY_SCALES] == KD_SCALES_32 &&
        (key[KD_KEY_DTYPE] != KD_I8 || key[KD_KEY_A_ZERO] != KD_ZERO_NONE))
        return "takes neither u8 nor a_zero with block scales";
    return NULL;
}

typedef struct gemv_variant {
    enum kd_gemv_weights weights;
    kd_gemm_tiling tiling;
} gemv_variant;

#define GEMV_VARIANT(m, weights, lanes, teams, unroll, groups) \
    {KD_GEMV_##weights,                                        \
     {m, (teams) * KD_GEMV_ROWS, KD_GEMM_CHUNK, (lanes) * (teams), .split_k = 1, .one_tile_high = true}},
#define GEMV_ENTRY(m, weights, lanes, teams, unroll, groups) \
    {"gemm_gemv", "gemm_i8_gemv_" #m "_" #weights},

static const gemv_variant gemv_variants[] = {KD_GEMV_VARIANTS(GEMV_VARIANT)};

static const char *decline_gemv(const kd_request *request, uint64_t *workspace_bytes) {
    (void)workspace_bytes;
    const int64_t *key = request->problem->key;
    if (key[KD_KEY_M] > KD_GEMV_MAX_M)
        return "takes m up to 16";
    if (key[KD_KEY_WEIGHTS] == KD_I4 && key[KD_KEY_SCALES] != KD_SCALES_32)
        return "takes i4 weights with block scales only";
    return decline_operands(request);
}

static kd_status run_gemv(const kd_job *job, const void *untyped) {
    const kd_gemm_work *work = untyped;
    bool packed = work->operand[KD_GEMM_B].view.dtype == KD_I4;
    enum kd_gemv_weights weights = packed ? KD_GEMV_b32_i4 : work->blocked ? KD_GEMV_b32 : KD_GEMV_row;
    kd_gemm_tiling tiling = {0};
    for (int entry = 0; entry < KD_COUNT(gemv_variants) && tiling.m < work->m; entry++) {
        if (gemv_variants[entry].weights == weights) {
            tiling = gemv_variants[entry].tiling;
            tiling.entry = entry;
        }
    }
    return kd_launch_tiles(job, &tiling, work);
}

typedef struct tiled_variant {
    int m, n, depth, threads;
    bool blocked;
} tiled_variant;

static kd_gemm_tiling tiling_of(const kd_request *request) {
    const tiled_variant *tile = request->kernel->variant;
    /* Where the split is needed for accuracy, no large m may send the call to the generic kernel. */
    bool must_split = tile->blocked && request->problem->key[KD_KEY_K] > KD_LONGEST_BLOCKED_SUM;
    return (kd_gemm_tiling){.m = tile->m,
                            .n = tile->n,
                            .depth = tile->depth,
                            .threads = tile->threads,
                            .split_k = request->params[0],
                            .entry = 0,
                            .join_entry = 1,
                            .in_bands = must_split};
}

static const char *decline_tiled(const kd_request *request, uint64_t *workspace_bytes) {
    const tiled_variant *tile = request->kernel->variant;
    const int64_t *key = request->problem->key;
    kd_gemm_tiling tiling = tiling_of(request);
    if (tile->blocked != (key[KD_KEY_SCALES] == KD_SCALES_32))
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

#define TILED(feature, module, unit, id, m, n, depth, rows, columns, buffers, groups, blocked)           \
    {.name = #id,                                                                                        \
     .summary = #m " x " #n " tiles on " unit,                                                           \
     .constraints = (blocked) ? "block scales; a i8 without a_zero; k up to 20480 times split_k; " DENSE \
                              : "no block scales; " DENSE,                                               \
     .needs = (feature),                                                                                 \
     .params = &kd_split_k_param,                                                                        \
     .param_count = 1,                                                                                   \
     KD_ENTRIES({"gemm_" module, "gemm_i8_" #id}, KD_JOIN_ENTRY),                                     \
     .variant = &(const tiled_variant){m, n, depth, KD_TILE_THREADS(m, n, rows, columns), blocked},      \
     .decline = decline_tiled,                                                                           \
     .run = run_tiled},
#define DL(...) TILED(KD_ON_GPU, "dl", "the dot4 instruction", __VA_ARGS__)
#define MFMA(...) TILED(KD_ON_MFMA, "mfma", "the matrix cores", __VA_ARGS__)
#define WMMA(...) TILED(KD_ON_WMMA, "wmma", "the matrix cores", __VA_ARGS__)

static const kd_kernel kernels[] = {
    {.name = "generic",
     .summary = "64 x 64 tiles on the dot4 instruction, gathered byte by byte",
     .constraints = "none",
     .needs = KD_ON_GPU,
     KD_ENTRIES({"gemm_generic", "gemm_i8_generic"}),
     .run = run_generic},
    {.name = "dl_gemv",
     .summary = "decode on the dot4 instruction; reads each weight once",
     .constraints = "m up to 16; " DENSE "; with block scales a i8 without a_zero, otherwise b i8",
     .needs = KD_ON_GPU,
     KD_ENTRIES(KD_GEMV_VARIANTS(GEMV_ENTRY)),
     .decline = decline_gemv,
     .run = run_gemv},
    KD_DL_VARIANTS(DL) KD_MFMA_VARIANTS(MFMA) KD_WMMA_VARIANTS(WMMA)};

extern const kd_kernel_list kd_gemm_i8_cpu_kernels;
KD_KERNEL_LIST(kd_gemm_i8_kernels, kernels, &kd_gemm_i8_cpu_kernels);
