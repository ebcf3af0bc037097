/* Launches gemm_quant's tiles on GPUs. */
#include "gemm/launch_quant.h"

int kd_find_quant_entry(const kd_request *request, int first) {
    const kd_quant_entry *entries = request->kernel->variant;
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

const char *kd_decline_quant(const kd_request *request, uint64_t *workspace_bytes) {
    (void)workspace_bytes;
    if (request->problem->key[KD_KEY_LAYOUT] != KD_LAYOUT_ALIGNED)
        return "needs layout=aligned";
    return request->problem->key[KD_KEY_K] ? NULL : "needs k > 0";
}

static kd_gemm_tiling tiling_of(const kd_request *request) {
    const kd_quant_entry *of = request->kernel->variant;
    return (kd_gemm_tiling){of->m, of->n, of->k, of->threads, .split_k = request->params[0]};
}

static const char *decline_tiled(const kd_request *request, uint64_t *workspace_bytes) {
    const kd_gemm_tiling tiling = tiling_of(request);
    *workspace_bytes = kd_split_k_bytes(&tiling, request->problem);
    return kd_decline_quant(request, workspace_bytes);
}

static const char *decline_bf16(const kd_request *request, uint64_t *workspace_bytes) {
    if (request->problem->key[KD_KEY_PRECISION] != KD_PRECISION_BF16)
        return "needs precision=bf16";
    if (kd_find_quant_entry(request, KD_MODE_COUNT) < 0)
        return "is not built for this format";
    return decline_tiled(request, workspace_bytes);
}

static kd_status run_tiled(const kd_job *job, const void *work) {
    kd_gemm_tiling tiling = tiling_of(&job->request);
    tiling.entry = KD_MODE_COUNT + kd_find_quant_entry(&job->request, KD_MODE_COUNT);
    return kd_launch_tiles(job, &tiling, work);
}

#define TILED_ENTRY(decoder, m, n, k, threads) {KD_DECODER_##decoder, m, n, k, threads},
#define TILED_SYMBOL(decoder, module, id, m, n, k, dynamic_stages) \
    {module, "gemm_quant_" #id "_" #decoder,                       \
     (dynamic_stages) * KD_QUANT_STAGE_BYTES(m, n, k, KD_TRAITS_##decoder)},

#define TILED(feature, module, unit, dynamic_stages, id, m, n, k, rows, columns, groups)           \
    {.name = #id,                                                                                  \
     .summary = #m " x " #n " tiles on " unit,                                                     \
     .constraints = KD_QUANT_CONSTRAINTS,                                                          \
     .needs = (feature),                                                                           \
     .params = &kd_split_k_param,                                                                  \
     .param_count = 1,                                                                             \
     KD_ENTRIES(KD_REDUCE_ENTRIES,                                                                 \
                KD_FEW_DECODERS(TILED_SYMBOL, "gemm_quant_" module, id, m, n, k, dynamic_stages)), \
     .variant = (const kd_quant_entry[]){KD_FEW_DECODERS(TILED_ENTRY, m, n, k,                     \
                                                         KD_TILE_THREADS(m, n, rows, columns))},   \
     .decline = decline_tiled,                                                                     \
     .run = run_tiled},
#define DL(...) TILED(KD_ON_GPU, "dl", "the dot4 instruction", 0, __VA_ARGS__)
#define MFMA(...) TILED(KD_ON_MFMA, "mfma", "the matrix cores", 0, __VA_ARGS__)
#define CDNA3(...) TILED(KD_ON_CDNA3, "cdna3", "the matrix cores", 0, __VA_ARGS__)
#define WMMA(...) TILED(KD_ON_WMMA, "wmma", "the matrix cores", 0, __VA_ARGS__)
#define MMA(...) TILED(KD_ON_SM80, "mma", "the tensor cores", 2, __VA_ARGS__)

#define BF16_SYMBOL(decoder, id, m) \
    {"gemm_quant_bf16", "gemm_quant_" #id "_" #decoder, KD_BF16_STAGES * KD_BF16_STAGE_BYTES(m)},
#define BF16(id, m, groups, decoders)                                                             \
    {.name = #id,                                                                                 \
     .summary = #m " x 128 tiles on wgmma, with both sides rounded to bf16",                      \
     .constraints = "precision=bf16, " KD_CONSTRAINTS_OF_##decoders,                              \
     .needs = KD_ON_SM90,                                                                         \
     .params = &kd_split_k_param,                                                                 \
     .param_count = 1,                                                                            \
     KD_ENTRIES(KD_REDUCE_ENTRIES, decoders(BF16_SYMBOL, id, m)),                                 \
     .variant = (const kd_quant_entry[]){decoders(TILED_ENTRY, m, KD_BF16_TILE_N, KD_BF16_TILE_K, \
                                                  KD_BF16_THREADS)},                              \
     .decline = decline_bf16,                                                                     \
     .run = run_tiled},

/* clang-format off */
static const kd_kernel kernels[] = {
    KD_QUANT_DL_VARIANTS(DL)
    KD_QUANT_MFMA_VARIANTS(MFMA)
    KD_QUANT_CDNA3_VARIANTS(CDNA3)
    KD_QUANT_WMMA_VARIANTS(WMMA)
    KD_QUANT_MMA_VARIANTS(MMA)
    KD_QUANT_BF16_VARIANTS(BF16)};
/* clang-format on */

extern const kd_kernel_list kd_gemm_quant_sm90_kernels;
KD_KERNEL_LIST(kd_gemm_quant_tiled_kernels, kernels, &kd_gemm_quant_sm90_kernels);
