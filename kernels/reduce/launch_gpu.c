/* The GPU kernels of reduce. */
#include "rows/launch_gpu.h"
#include "reduce/variants.h"

static kd_line_shape shape_of(const kd_problem *problem) {
    return kd_shape_of_keys(problem, KD_PASSES_REDUCE);
}

KD_LINE_LAUNCHER(run, kd_reduce_call, kd_reduce_work)

#define ROW(...) KD_LINE_KERNEL_ROW("reduce_apply", reduce, shape_of, run, 2, __VA_ARGS__)

static const kd_kernel kernels[] = {KD_GENERIC_KERNEL_ROW("reduce_apply", reduce, shape_of, run),
                                    KD_REDUCE_VARIANTS(ROW)};

extern const kd_kernel_list kd_reduce_cpu_kernels;
KD_KERNEL_LIST(kd_reduce_kernels, kernels, &kd_reduce_cpu_kernels);
