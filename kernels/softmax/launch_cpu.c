/* The CPU kernels of softmax and softmax_backward. */
#include "rows/launch_cpu.h"
#include "softmax/args.h"

enum { TILE_FLOATS = 32 << 10 }; /* so that later passes find the tile in the second-level cache */

KD_DECLARE_CPU_CODE(kd_row_kernel, kd_softmax_rows);
KD_DECLARE_CPU_CODE(kd_row_kernel, kd_softmax_backward_rows);

static kd_status run_pass(const kd_job *job, const void *work, size_t work_bytes) {
    kd_row_op op = {work_bytes, .measures = true, .fills_rows = true, .tile_floats = TILE_FLOATS};
    return kd_run_rows(job, job->request.kernel->variant, work, op);
}

static kd_status run_forward(const kd_job *job, const void *work) {
    return run_pass(job, work, sizeof(kd_softmax_work));
}

static kd_status run_backward(const kd_job *job, const void *work) {
    return run_pass(job, work, sizeof(kd_softmax_backward_work));
}

static const kd_kernel forward[] = {KD_ROW_KERNELS(kd_softmax_rows, run_forward)};
KD_KERNEL_LIST(kd_softmax_cpu_kernels, forward);

static const kd_kernel backward[] = {KD_ROW_KERNELS(kd_softmax_backward_rows, run_backward)};
KD_KERNEL_LIST(kd_softmax_backward_cpu_kernels, backward);
