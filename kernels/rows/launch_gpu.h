/* The host side of the GPU kernels that follow a kd_plan. An op describes itself once, and KD_LINE_KERNEL_ROW
 * turns each line of its list of variants into a kd_kernel. */
#ifndef KD_ROWS_LAUNCH_GPU_H
#define KD_ROWS_LAUNCH_GPU_H

#include "kernel.h"
#include "rows/plan.h"

enum kd_passes {
    KD_PASSES_MAP,      /* reduces nothing, so a line splits anywhere at no cost */
    KD_PASSES_REDUCE,   /* one result a line */
    KD_PASSES_NORMALIZE /* reduces a line, then writes all of it */
};

typedef struct kd_line_shape {
    int64_t rows, cols, inner;
    enum kd_passes passes;
    int64_t block; /* columns that one round of a team must cover, or 0 */
} kd_line_shape;

typedef struct kd_line_variant {
    kd_line_shape (*shape_of)(const kd_problem *problem);
    enum kd_schedule schedule;
    int values, most_threads;
} kd_line_variant;

/* For the ops whose keys are the sizes of their kd_space. */
static inline kd_line_shape kd_shape_of_keys(const kd_problem *problem, enum kd_passes passes) {
    return (kd_line_shape){problem->key[KD_KEY_ROWS], problem->key[KD_KEY_COLS], problem->key[KD_KEY_INNER],
                           passes};
}

const char *kd_lines_decline(const kd_request *request, uint64_t *workspace_bytes);

/* `call` is the plan that opens a KD_PLANNED struct, whose work has `space`. It is filled in here. */
kd_status kd_lines_run(const kd_job *job, const kd_space *space, kd_plan *call);

extern const kd_param_info kd_map_params[1], kd_resident_params[2], kd_stream_params[2], kd_cluster_params[2],
    kd_tile_params[2];

/* Entries: for 16-bit and for 32-bit elements of operand 0, and the one that merges a reduction's parts. */
#define KD_PACKED_ENTRIES(module, op, name) \
    KD_ENTRIES({module, #op "_" #name "_b16"}, {module, #op "_" #name "_b32"}, {module, #op "_strided"})
#define KD_TILE_ENTRIES(module, op, name) \
    KD_ENTRIES({module, #op "_" #name}, {module, #op "_" #name}, {module, #op "_strided"})

/* What each schedule adds to a kd_kernel. */
#define KD_ROW_FOR_KD_MAP(module, op, name)                                       \
    .constraints = "a dense layout", .needs = KD_ON_GPU, .params = kd_map_params, \
    KD_PACKED_ENTRIES(module, op, name)
#define KD_ROW_FOR_KD_RESIDENT(module, op, name)                                         \
    .constraints = "a dense layout, inner = 1, and a row that fits", .needs = KD_ON_GPU, \
    .params = kd_resident_params, KD_PACKED_ENTRIES(module, op, name)
#define KD_ROW_FOR_KD_STREAM(module, op, name)                                                     \
    .constraints = "a dense layout and inner = 1", .needs = KD_ON_GPU, .params = kd_stream_params, \
    KD_PACKED_ENTRIES(module, op, name)
#define KD_ROW_FOR_KD_CLUSTER(module, op, name)                                           \
    .constraints = "a dense layout, inner = 1, and a row that fits", .needs = KD_ON_SM90, \
    .params = kd_cluster_params,                                                          \
    KD_ENTRIES({module, #op "_" #name "_b16", .large_clusters = true},                    \
               {module, #op "_" #name "_b32", .large_clusters = true})
#define KD_ROW_FOR_KD_COLUMNS(module, op, name)                                        \
    .constraints = "an aligned layout, and inner a multiple of 4", .needs = KD_ON_GPU, \
    .params = kd_tile_params, KD_PACKED_ENTRIES(module, op, name)
#define KD_ROW_FOR_KD_STRIDED(module, op, name) \
    .constraints = "none", .needs = KD_ON_GPU, .params = kd_tile_params, KD_TILE_ENTRIES(module, op, name)

/* `op` opens the kernels' symbols in `module`. Where nothing is ever reduced, only the first parameter has an
 * effect, so `knobs` is 1 there and 2 elsewhere. */
#define KD_LINE_KERNEL_ROW(module, op, shape_of, launcher, knobs, label, schedule, values, registers, text) \
    {.name = #label,                                                                                        \
     .summary = (text),                                                                                     \
     KD_ROW_FOR_##schedule(module, op, label),                                                              \
     .param_count = (knobs),                                                                                \
     .variant = &(const kd_line_variant){shape_of, schedule, values, KD_MOST_THREADS(registers)},           \
     .decline = kd_lines_decline,                                                                           \
     .run = (launcher)},

/* The op's variant named strided, kept from splitting so that it needs no workspace. Its chunk's size is only
 * a hint to the plan. */
#define KD_GENERIC_KERNEL_ROW(module, op, shape_of, launcher)                   \
    {.name = "generic",                                                         \
     .summary = "takes every call, an element at a time and with no workspace", \
     .constraints = "none",                                                     \
     .needs = KD_ON_GPU,                                                        \
     KD_TILE_ENTRIES(module, op, strided),                                      \
     .variant = &(const kd_line_variant){shape_of, KD_STRIDED, KD_SLICE},       \
     .run = (launcher)}

/* Defines a `run` function that hands the work on as it is. */
#define KD_LINE_LAUNCHER(name, call_type, work_type)             \
    static kd_status name(const kd_job *job, const void *work) { \
        call_type call = {.work = *(const work_type *)work};     \
        return kd_lines_run(job, &call.work.space, &call.plan);  \
    }

#endif
