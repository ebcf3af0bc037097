#include "rope/variants.h"
#include "rows/gpu_layer.h"

static kd_line_shape shape_of(const kd_problem *problem) {
    return kd_shape_of_keys(problem, KD_PASSES_MAP);
}

KD_LINE_LAUNCHER(run, kd_rope_call, kd_rope_work)

static const kd_kernel kernels[] = {KD_LAYER_GENERIC_ROW("rope_turn", turn, 1)};
extern const kd_kernel_list kd_rope_cpu_kernels;
KD_KERNEL_LIST(kd_rope_kernels, kernels, &kd_rope_cpu_kernels);
