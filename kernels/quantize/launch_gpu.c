/* The GPU kernels of quantize. */
#include "rows/launch_gpu.h"
#include "quantize/variants.h"

/* The keys are the tensor's own sizes, but a line is what shares a scale. */
static kd_line_shape shape_of(const kd_problem *problem) {
    kd_line_shape shape =
        kd_shape_of_keys(problem, problem->key[KD_KEY_GIVEN] ? KD_PASSES_MAP : KD_PASSES_NORMALIZE);
    int64_t elements = shape.rows * shape.cols;
    switch (problem->key[KD_KEY_PER]) {
    case KD_PER_TENSOR: return (kd_line_shape){1, elements, 1, shape.passes};
    case KD_PER_32: return (kd_line_shape){elements / 32, 32, 1, shape.passes};
    default: return shape;
    }
}

KD_LINE_LAUNCHER(run, kd_quantize_call, kd_quantize_work)

#define ROW(...) KD_LINE_KERNEL_ROW("quantize_apply", quantize, shape_of, run, 2, __VA_ARGS__)

static const kd_kernel kernels[] = {KD_GENERIC_KERNEL_ROW("quantize_apply", quantize, shape_of, run),
                                    KD_QUANTIZE_VARIANTS(ROW)};

extern const kd_kernel_list kd_quantize_cpu_kernels;
KD_KERNEL_LIST(kd_quantize_kernels, kernels, &kd_quantize_cpu_kernels);
