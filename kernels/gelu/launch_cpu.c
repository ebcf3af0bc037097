/* The CPU kernels of gelu and gelu_backward. */
#include "rows/launch_cpu.h"
#include "gelu/args.h"

KD_DECLARE_CPU_CODE(kd_row_kernel, kd_gelu_rows);
KD_DECLARE_CPU_CODE(kd_row_kernel, kd_gelu_backward_rows);

static kd_status run(const kd_job *job, const void *work) {
    kd_row_op op = {sizeof(kd_gelu_work), .fills_rows = true};
    return kd_run_rows(job, job->request.kernel->variant, work, op);
}

static const kd_kernel forward[] = {KD_CPU_KERNELS(kd_gelu_rows, run)};
KD_KERNEL_LIST(kd_gelu_cpu_kernels, forward);

static const kd_kernel backward[] = {KD_CPU_KERNELS(kd_gelu_backward_rows, run)};
KD_KERNEL_LIST(kd_gelu_backward_cpu_kernels, backward);
