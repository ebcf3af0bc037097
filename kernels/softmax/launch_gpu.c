/* The GPU kernels of softmax and softmax_backward. */
#include "rows/launch_gpu.h"
#include "softmax/variants.h"

static kd_line_shape shape_of(const kd_problem *problem) {
    return kd_shape_of_keys(problem, KD_PASSES_NORMALIZE);
}

KD_LINE_LAUNCHER(run_forward, kd_softmax_call, kd_softmax_work)
KD_LINE_LAUNCHER(run_backward, kd_softmax_backward_call, kd_softmax_backward_work)

#define FORWARD(...) KD_LINE_KERNEL_ROW("softmax_forward", softmax, shape_of, run_forward, 2, __VA_ARGS__)
#define BACKWARD(...) \
    KD_LINE_KERNEL_ROW("softmax_backward", softmax_backward, shape_of, run_backward, 2, __VA_ARGS__)

static const kd_kernel forward[] = {KD_GENERIC_KERNEL_ROW("softmax_forward", softmax, shape_of, run_forward),
                                    KD_SOFTMAX_VARIANTS(FORWARD)};

static const kd_kernel backward[] = {
    KD_GENERIC_KERNEL_ROW("softmax_backward", softmax_backward, shape_of, run_backward),
    KD_SOFTMAX_BACKWARD_VARIANTS(BACKWARD)};

extern const kd_kernel_list kd_softmax_cpu_kernels;
KD_KERNEL_LIST(kd_softmax_kernels, forward, &kd_softmax_cpu_kernels);
extern const kd_kernel_list kd_softmax_backward_cpu_kernels;
KD_KERNEL_LIST(kd_softmax_backward_kernels, backward, &kd_softmax_backward_cpu_kernels);
