/* Launches gemm_i8's kernels of gpu/sm80/. */
#include "formats/formats.h"
#include "gemm/gpu/sm80/variants.h"
#include "gemm/launch_grid.h"

static const char *decline(const kd_request *request, uint64_t *workspace_bytes) {
    (void)workspace_bytes;
    const int64_t *key = request->problem->key;
    if (key[KD_KEY_WEIGHTS] != KD_I8 && key[KD_KEY_SCALES] != KD_SCALES_32)
        return "takes weights=i4 only with scales=32";
    if (key[KD_KEY_K] % KD_CHUNK_BYTES) /* a partial asynchronous copy still touches all 16 bytes */
        return "needs k to be a multiple of 16";
    if (key[KD_KEY_SCALES] == KD_SCALES_32 && key[KD_KEY_K] > KD_LONGEST_BLOCKED_SUM)
        return "takes scales=32 for k up to 20480";
    return kd_decline_on_tensor_cores(key);
}

static kd_status run(const kd_job *job, const void *gemm) {
    const kd_gemm_work *work = gemm;
    kd_gemm_tiling tiling = *(const kd_gemm_tiling *)job->request.kernel->variant;
    tiling.entry = work->blocked ? 1 + kd_format_of(work->operand[KD_GEMM_B].view.dtype) : 0;
    return kd_launch_tiles(job, &tiling, work);
}

#define BLOCKED_ENTRY(format, dtype, bits, shift, id, bytes) {"gemm_mma", #id "_blocks_" #format, bytes},
#define KERNEL(id, text, m, n, k, stages, ...)                                            \
    {.name = #id,                                                                         \
     .summary = (text),                                                                   \
     .constraints = KD_TENSOR_CORE_CONSTRAINTS                                            \
     "; k a multiple of 16; weights=i4 only with scales=32, and those for k up to 20480", \
     .needs = KD_ON_SM80,                                                                 \
     KD_ENTRIES({"gemm_mma", #id "_rows_i8", KD_MMA_SHARED_BYTES(m, n, k, stages)},       \
                KD_FORMATS(BLOCKED_ENTRY, id, KD_MMA_SHARED_BYTES(m, n, k, stages))),     \
     .variant = &(const kd_gemm_tiling){m, n, k, KD_MMA_THREADS, .split_k = 1},           \
     .decline = decline,                                                                  \
     .run = run},

static const kd_kernel kernels[] = {KD_MMA_VARIANTS(KERNEL)};

extern const kd_kernel_list kd_gemm_i8_sm90_kernels;
KD_KERNEL_LIST(kd_gemm_i8_sm80_kernels, kernels, &kd_gemm_i8_sm90_kernels);
