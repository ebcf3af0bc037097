/* The GEMM kernels for NVIDIA's tensor cores, and the calls that each accepts. */
#include "gemm/launch_grid.h"
#include "gemm/gpu/sm90/variants.h"
#include "gemm/launch_sm90.h"
#include "kernel.h"

#define COMMON_CONSTRAINTS "layout=aligned, dtype=i8, k > 0, a_zero only with b_sum and row scales"

static const char *decline_common(const int64_t *key) {
    if (key[KD_KEY_LAYOUT] != KD_LAYOUT_ALIGNED)
        return "needs layout=aligned";
    if (key[KD_KEY_DTYPE] != KD_I8)
        return "needs dtype=i8";
    if (key[KD_KEY_A_ZERO] != KD_ZERO_NONE && key[KD_KEY_A_ZERO] != KD_ZERO_SUMMED)
        return "takes a_zero only with b_sum and row scales";
    return key[KD_KEY_K] ? NULL : "needs k > 0";
}

static const char *decline_mma(const kd_request *request, uint64_t *workspace_bytes) {
    (void)workspace_bytes;
    const int64_t *key = request->problem->key;
    if (key[KD_KEY_WEIGHTS] == KD_I4 && key[KD_KEY_SCALES] != KD_SCALES_32)
        return "takes weights=i4 only with scales=32";
    if (key[KD_KEY_K] % KD_GEMM_CHUNK) /* a partial asynchronous copy still touches all 16 bytes */
        return "needs k to be a multiple of 16";
    if (key[KD_KEY_SCALES] == KD_SCALES_32 && key[KD_KEY_K] > KD_LONGEST_BLOCKED_SUM)
        return "takes scales=32 for k up to 20480";
    return decline_common(key);
}

static kd_status run_mma(const kd_job *job, const void *gemm) {
    const kd_gemm_work *work = gemm;
    kd_gemm_tiling tiling = *(const kd_gemm_tiling *)job->request.kernel->variant;
    bool packed = work->operand[KD_GEMM_B].view.dtype == KD_I4;
    tiling.entry = !work->blocked ? KD_MMA_ROW_SCALES : packed ? KD_MMA_BLOCKS_I4 : KD_MMA_BLOCKS;
    return kd_launch_tiles(job, &tiling, work);
}

static const char *decline_wgmma(const kd_request *request, uint64_t *workspace_bytes) {
    (void)workspace_bytes;
    const int64_t *key = request->problem->key;
    const kd_wgmma_family *family = request->kernel->variant;
    if (key[KD_KEY_SCALES] != (family->blocked ? KD_SCALES_32 : KD_SCALES_ROW))
        return family->blocked ? "needs scales=32" : "needs scales=row";
    if (key[KD_KEY_WEIGHTS] != KD_I8)
        return "needs weights=i8";
    if (key[KD_KEY_BATCH] > 1)
        return "needs batch=1";
    /* This keeps coordinates and tile numbers in 31 bits. */
    if (key[KD_KEY_M] > 1 << 24 || key[KD_KEY_N] > 1 << 24 ||
        key[KD_KEY_M] * key[KD_KEY_N] > INT64_C(1) << 33)
        return "needs m and n up to 2^24, and m * n up to 2^33";
    return decline_common(key);
}

#define MMA_ENTRY(symbol, m, n, k, stages) {"gemm_mma", #symbol, KD_MMA_SHARED_BYTES(m, n, k, stages)}
#define MMA(symbol, m, n, k, warps_m, warps_n, warps_k, stages, text)                                   \
    {.name = #symbol,                                                                                   \
     .summary = (text),                                                                                 \
     .constraints = COMMON_CONSTRAINTS                                                                  \
     "; k a multiple of 16; weights=i4 only with scales=32, and those for k up to 20480",               \
     .needs = KD_ON_SM80,                                                                               \
     KD_ENTRIES(MMA_ENTRY(symbol##_rows, m, n, k, stages), MMA_ENTRY(symbol##_blocks, m, n, k, stages), \
                MMA_ENTRY(symbol##_blocks_i4, m, n, k, stages)),                                        \
     .variant = &(const kd_gemm_tiling){m, n, k, KD_MMA_THREADS, .split_k = 1},                         \
     .decline = decline_mma,                                                                            \
     .run = run_mma},

#define WGMMA_TILE(m, groups) {m, groups},
#define WGMMA_ENTRY_row(m, groups) {"gemm_wgmma", "wgmma_" #m "_" #groups, KD_WGMMA_SHARED_BYTES},
#define WGMMA_ENTRY_32(m, groups) \
    {"gemm_wgmma_blocks", "wgmma_blocks_" #m "_" #groups, KD_WGMMA_SHARED_BYTES},
#define WGMMA_BLOCKED_row false
#define WGMMA_BLOCKED_32 true
#define WGMMA(symbol, scales, tiles, parameters, text)                                 \
    {.name = #symbol,                                                                  \
     .summary = (text),                                                                \
     .constraints = "scales=" #scales ", weights=i8, batch=1, " COMMON_CONSTRAINTS,    \
     .needs = KD_ON_SM90,                                                              \
     .params = kd_wgmma_params,                                                        \
     .param_count = (parameters),                                                      \
     KD_ENTRIES(tiles(WGMMA_ENTRY_##scales)),                                          \
     .variant = &(const kd_wgmma_family){{tiles(WGMMA_TILE)}, WGMMA_BLOCKED_##scales}, \
     .decline = decline_wgmma,                                                         \
     .run = kd_wgmma_run},

/* clang-format off */
static const kd_kernel kernels[] = {
    KD_MMA_VARIANTS(MMA)
    WGMMA(wgmma_decode, row, KD_WGMMA_DECODE_TILES, 1, "wgmma, tiles of up to 64 x 64")
    WGMMA(wgmma_prefill, row, KD_WGMMA_PREFILL_TILES, 2, "wgmma, persistent tiles of up to 256 x 128")
    WGMMA(wgmma_decode_b32, 32, KD_WGMMA_BLOCK_DECODE_TILES, 1, "wgmma with block scales, tiles of up to 32 x 64")
    WGMMA(wgmma_prefill_b32, 32, KD_WGMMA_BLOCK_PREFILL_TILES, 1, "wgmma with block scales, 64 x 128 tiles")
};
/* clang-format on */

KD_KERNEL_LIST(kd_gemm_i8_nvidia_kernels, kernels);
