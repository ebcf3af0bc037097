/* The GPU kernels of gelu and gelu_backward. */
#include "rows/launch_gpu.h"
#include "gelu/variants.h"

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

extern const kd_kernel_list kd_gelu_cpu_kernels;
KD_KERNEL_LIST(kd_gelu_kernels, forward, &kd_gelu_cpu_kernels);
extern const kd_kernel_list kd_gelu_backward_cpu_kernels;
KD_KERNEL_LIST(kd_gelu_backward_kernels, backward, &kd_gelu_backward_cpu_kernels);
