/* The CPU kernels of reduce. */
#include "rows/launch_cpu.h"
#include "reduce/args.h"

KD_DECLARE_CPU_CODE(kd_row_kernel, kd_reduce_rows);

static kd_status run(const kd_job *job, const void *work) {
    kd_row_op op = {sizeof(kd_reduce_work), .measures = true};
    return kd_run_rows(job, job->request.kernel->variant, work, op);
}

static const kd_kernel kernels[] = {KD_ROW_KERNELS(kd_reduce_rows, run)};
KD_KERNEL_LIST(kd_reduce_cpu_kernels, kernels);
