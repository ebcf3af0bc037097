/* Launches gemm_quant's kernels of cpu/. */
#include "gemm/launch_cpu.h"

static kd_status run_tiled(const kd_job *job, const void *work) {
    return kd_run_gemm_tasks(job, work, KD_TILED_ROWS, 1, KD_GEMV_COL_STEP);
}

static const kd_kernel kernels[] = {KD_CPU_KERNEL(generic, kd_gemm_quant, run_tiled)};
KD_KERNEL_LIST(kd_gemm_quant_cpu_kernels, kernels);
