#include "ops/gpu_layer.h"
#include "rope/variants.h"

static kd_line_shape shape_of(const kd_problem *problem) {
    return kd_shape_of_keys(problem, KD_PASSES_MAP);
}

KD_LINE_LAUNCHER(run, kd_rope_call, kd_rope_work)

static const kd_kernel kernels[] = {KD_LAYER_GENERIC_ROW("rope_turn", turn, 1)};
KD_KERNEL_LIST(kd_rope_gpu_kernels, kernels);
