#include "elementwise/variants.h"
#include "rows/gpu_layer.h"

static kd_line_shape shape_of(const kd_problem *problem) {
    return kd_shape_with_codes(problem, KD_PASSES_MAP);
}

KD_LINE_LAUNCHER(run, kd_elementwise_call, kd_elementwise_work)

#define ROW(...)                                                                            \
    KD_LAYER_PACKED_ROW("elementwise_apply", elementwise, "a dense layout, aligned with q", \
                        kd_decline_with_codes, __VA_ARGS__)

static const kd_kernel kernels[] = {KD_LAYER_GENERIC_ROW("elementwise_apply", elementwise, 2),
                                    KD_ELEMENTWISE_VARIANTS(ROW)};
extern const kd_kernel_list kd_elementwise_cpu_kernels;
KD_KERNEL_LIST(kd_elementwise_kernels, kernels, &kd_elementwise_cpu_kernels);
