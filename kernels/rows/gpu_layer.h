/* The layer ops' rows in a list of GPU kernels, on top of gpu_lines.h. */
#ifndef KD_ROWS_GPU_LAYER_H
#define KD_ROWS_GPU_LAYER_H

#include "rows/launch_gpu.h"
#include "rows/layer.h"

/* For an op that has a q key. */
static inline kd_line_shape kd_shape_with_codes(const kd_problem *problem, enum kd_passes passes) {
    kd_line_shape shape = kd_shape_of_keys(problem, passes);
    shape.block = problem->key[KD_KEY_Q] ? KD_CODE_BLOCK : 0;
    return shape;
}

/* As kd_lines_decline, where a line must start with a whole pack if `aligned`. */
static inline const char *kd_layer_decline(const kd_request *request, uint64_t *workspace_bytes,
                                           bool aligned) {
    if (aligned && request->problem->key[KD_KEY_LAYOUT] != KD_LAYOUT_ALIGNED)
        return "needs layout=aligned";
    return kd_lines_decline(request, workspace_bytes);
}

static inline const char *kd_decline_with_codes(const kd_request *request, uint64_t *workspace_bytes) {
    return kd_layer_decline(request, workspace_bytes, request->problem->key[KD_KEY_Q]);
}

/* These two use the file's shape_of and run. `op` opens the kernels' symbols in `module`. */
#define KD_LAYER_GENERIC_ROW(module, op, values)                        \
    {.name = "generic",                                                 \
     .summary = "takes every call, an element at a time",               \
     .constraints = "none",                                             \
     .needs = KD_ON_GPU,                                                \
     KD_TILE_ENTRIES(module, op, strided),                              \
     .variant = &(const kd_line_variant){shape_of, KD_STRIDED, values}, \
     .run = run}

#define KD_LAYER_PACKED_ROW(module, op, limits, decliner, label, schedule, values, registers, text) \
    {.name = #label,                                                                                \
     .summary = (text),                                                                             \
     .constraints = (limits),                                                                       \
     .needs = KD_ON_GPU,                                                                            \
     .params = (schedule) == KD_RESIDENT ? kd_resident_params : kd_map_params,                      \
     .param_count = (schedule) == KD_RESIDENT ? 2 : 1,                                              \
     KD_PACKED_ENTRIES(module, op, label),                                                          \
     .variant = &(const kd_line_variant){shape_of, schedule, values, KD_MOST_THREADS(registers)},   \
     .decline = (decliner),                                                                         \
     .run = run},

#endif
