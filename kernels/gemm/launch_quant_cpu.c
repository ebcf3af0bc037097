/* Launches gemm_quant's kernels of cpu/. */
#include "formats/layout.h"
#include "gemm/launch.h"
#include "gemm/launch_cpu.h"

static kd_status run_tiled(const kd_job *job, const void *work) {
    return kd_run_gemm_tasks(job, work, KD_TILED_ROWS, KD_QUANT_ROW_STEP, KD_TILED_COL_STEP);
}

static kd_status run_gemv(const kd_job *job, const void *work) {
    return kd_run_gemm_tasks(job, work, KD_GEMV_TASK_ROWS, 1, KD_GEMV_COL_STEP);
}

static const char *decline_folded(const kd_request *request, uint64_t *workspace_bytes) {
    (void)workspace_bytes;
    return request->problem->key[KD_KEY_FORMAT] == KD_Q8_0 ? NULL : "needs format=q8_0";
}

static kd_status run_folded(const kd_job *job, const void *untyped) {
    kd_gemm_work work = *(const kd_gemm_work *)untyped;
    kd_view_q8_0_as_i8(&work);
    return kd_run_gemm_tasks(job, &work, KD_TILED_ROWS, KD_TILED_ROW_STEP, KD_TILED_COL_STEP);
}

extern const kd_gemm_kernel kd_gemm_quant_generic;
KD_DECLARE_CPU_CODE(kd_gemm_kernel, kd_quant_gemv), kd_quant_gemv_avx512_vnni;
KD_DECLARE_CPU_CODE(kd_gemm_kernel, kd_quant_tiled), kd_quant_tiled_avx512_vnni;
KD_DECLARE_CPU_CODE(kd_gemm_kernel, kd_gemm_folded);

#define KERNEL(isa, kind, code, text, ...)    \
    {.name = #isa "_" #kind,                  \
     .summary = KD_ISA_TITLE_##isa ", " text, \
     .needs = KD_ISA_NEEDS_##isa,             \
     .variant = KD_ISA_CODE_##isa(code),      \
     .run = run_##kind,                       \
     __VA_ARGS__}

#define GEMV(isa)                                                                        \
    KERNEL(isa, gemv, kd_quant_gemv, "for a few rows: unpacks the weights in registers", \
           .constraints = "any call")
#define TILED(isa)                                                                       \
    KERNEL(isa, tiled, kd_quant_tiled, "for many rows: unpacks the weights into panels", \
           .constraints = "any call")
#define FOLDED(isa)                                                                     \
    KERNEL(isa, folded, kd_gemm_folded, "for many rows: gemm_i8's kernel of this name", \
           .constraints = "format=q8_0", .decline = decline_folded)

static const kd_kernel kernels[] = {KD_CPU_KERNEL(generic, kd_gemm_quant, run_tiled),
                                    GEMV(avx2),
                                    TILED(avx2),
                                    FOLDED(avx2),
                                    GEMV(avx512),
                                    TILED(avx512),
                                    FOLDED(avx512),
                                    GEMV(avx512_vnni),
                                    TILED(avx512_vnni)};
KD_KERNEL_LIST(kd_gemm_quant_cpu_kernels, kernels);
