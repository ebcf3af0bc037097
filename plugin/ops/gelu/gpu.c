/* The GPU kernels of gelu and gelu_backward. */
#include "gelu/variants.h"
#include "ops/gpu_lines.h"

static kd_line_shape shape_of(const kd_problem *problem) {
    return kd_shape_of_keys(problem, KD_PASSES_MAP);
}

KD_LINE_LAUNCHER(run_forward, kd_gelu_call, kd_gelu_work)

static kd_status run_backward(const kd_job *job, const void *work) {
    kd_gelu_call call = {.work = *(const kd_gelu_work *)work};
    call.work.form += KD_GELU_SLOPE;
    return kd_lines_run(job, &call.work.space, &call.plan);
}

#define FORWARD(...) KD_LINE_KERNEL_ROW("gelu_apply", gelu, shape_of, run_forward, 1, __VA_ARGS__)
#define BACKWARD(...) KD_LINE_KERNEL_ROW("gelu_apply", gelu, shape_of, run_backward, 1, __VA_ARGS__)

static const kd_kernel forward[] = {KD_GENERIC_KERNEL_ROW("gelu_apply", gelu, shape_of, run_forward),
                                    KD_GELU_VARIANTS(FORWARD)};

static const kd_kernel backward[] = {KD_GENERIC_KERNEL_ROW("gelu_apply", gelu, shape_of, run_backward),
                                     KD_GELU_VARIANTS(BACKWARD)};

KD_KERNEL_LIST(kd_gelu_gpu_kernels, forward);
KD_KERNEL_LIST(kd_gelu_backward_gpu_kernels, backward);
