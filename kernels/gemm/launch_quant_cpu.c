/* Launches gemm_quant's CPU kernels. */
#include "gemm/args.h"
#include "kernel.h"

static kd_status run(const kd_job *job, const void *work) {
    (void)job, (void)work;
    return kd_fail(KD_UNSUPPORTED, "no CPU kernel yet");
}

static const kd_kernel kernels[] = {
    {.name = "generic", .summary = "", .constraints = "none", .needs = KD_ON_CPU, .run = run}};
KD_KERNEL_LIST(kd_gemm_quant_cpu_kernels, kernels);
