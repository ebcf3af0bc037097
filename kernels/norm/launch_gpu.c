#include "norm/variants.h"
#include "rows/gpu_layer.h"

static kd_line_shape shape_of(const kd_problem *problem) {
    return kd_shape_with_codes(problem, KD_PASSES_NORMALIZE);
}

KD_LINE_LAUNCHER(run, kd_norm_call, kd_norm_work)

#define ROW(...)                                                                                   \
    KD_LAYER_PACKED_ROW("norm_apply", norm, "a dense layout, aligned with q, and a row that fits", \
                        kd_decline_with_codes, __VA_ARGS__)

static const kd_kernel kernels[] = {KD_LAYER_GENERIC_ROW("norm_apply", norm, 2), KD_NORM_VARIANTS(ROW)};
extern const kd_kernel_list kd_norm_cpu_kernels;
KD_KERNEL_LIST(kd_norm_kernels, kernels, &kd_norm_cpu_kernels);
