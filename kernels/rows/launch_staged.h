/* The host side of the row kernels that pass tiles through shared memory. */
#ifndef KD_ROWS_LAUNCH_STAGED_H
#define KD_ROWS_LAUNCH_STAGED_H

#include "rows/launch.h"
#include "rows/tiling.h"

/* One build of an op's kernel for whole rows. */
typedef struct kd_staged_depth {
    int values; /* of a row in a chunk */
    bool loops;
} kd_staged_depth;

#define KD_STAGED_DEPTH(name, values, loops) {values, loops},

/* Keys do not tell all that a tile depends on: whether there are gaps between cols, say. Such a call runs as
 * the op's `stream` or `strided` kernel would run it. */
typedef struct kd_staged_op {
    const kd_row_op *rows;
    const kd_kernel *sweeps;       /* those two */
    const kd_staged_depth *depths; /* in rising order */
    int depth_count;
    /* Optional: why its staged kernels cannot take a problem, and whether they cannot take its work. */
    const char *(*decline)(const kd_request *request);
    bool (*needs_sweep)(const void *work);
} kd_staged_op;

/* A kernel's `variant`. */
typedef struct kd_staged_variant {
    const kd_staged_op *op;
    enum kd_staging staging;
} kd_staged_variant;

const char *kd_decline_staged_rows(const kd_request *request, uint64_t *workspace_bytes);
kd_status kd_launch_staged_rows(const kd_job *job, const void *work);

extern const kd_param_info kd_whole_tile_params[2], kd_stream_tile_params[4], kd_cluster_tile_params[4];

enum { KD_DYNAMIC_TILE_BYTES = 96 << 10 }; /* every NVIDIA card has this, beside the teams' own */

#define KD_STAGED_ENTRIES(module, symbol, ...)                   \
    {module, symbol "_b16", KD_DYNAMIC_TILE_BYTES, __VA_ARGS__}, \
        {module, symbol "_b32", KD_DYNAMIC_TILE_BYTES, __VA_ARGS__},

/* Its entries are those of the sweeps, and then its own. */
#define KD_STAGED_ROWS(op, sweeps, body, label, staging, feature, list, text, limits, ...)             \
    {.name = (label),                                                                                  \
     .summary = (text),                                                                                \
     .constraints = (limits),                                                                          \
     .needs = (feature),                                                                               \
     .params = (list),                                                                                 \
     .param_count = KD_COUNT(list),                                                                    \
     KD_ENTRIES({sweeps, body "_stream_b16"}, {sweeps, body "_stream_b32"}, {sweeps, body "_strided"}, \
                {sweeps, body "_strided"}, {sweeps, body "_strided"}, __VA_ARGS__),                    \
     .variant = &(const kd_staged_variant){&(op), staging},                                            \
     .decline = kd_decline_staged_rows,                                                                \
     .run = kd_launch_staged_rows}

/* An op's three staged kernels. `sweeps` and `module` are modules, `body` opens their symbols, and `also`
 * ends the constraints. The entries for whole rows follow. */
#define KD_GPU_STAGED(op, sweeps, module, body, also, ...)                                                   \
    KD_STAGED_ROWS(op, sweeps, body, "staged", KD_STAGE_WHOLE, KD_ON_GPU, kd_whole_tile_params,              \
                   "passes short rows along any axis through shared memory",                                 \
                   "a dense layout, rows that fit" also, __VA_ARGS__),                                       \
        KD_STAGED_ROWS(op, sweeps, body, "staged_stream", KD_STAGE_STREAM, KD_ON_GPU, kd_stream_tile_params, \
                       "likewise for rows of any length, which it splits when they are few",                 \
                       "a dense layout" also, KD_STAGED_ENTRIES(module, body "_split", false)),              \
        KD_STAGED_ROWS(op, sweeps, body, "staged_cluster", KD_STAGE_CLUSTER, KD_ON_SM90,                     \
                       kd_cluster_tile_params, "likewise, with rows split over a cluster's shared memory",   \
                       "a dense layout" also, KD_STAGED_ENTRIES(module, body "_split", true))

#endif
