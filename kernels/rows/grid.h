/* What both GPU launchers of the row ops size their grids and list their parameters with. */
#ifndef KD_ROWS_GRID_H
#define KD_ROWS_GRID_H

#include "kernel.h"
#include "rows/plan.h"

enum {
    MAX_GRID_Y = 65535,
    MAX_COMPUTE_UNITS = 1 << 16, /* explain takes any number */
    USUAL_FILL = 1024,           /* threads that a compute unit holds of these kernels */
    PORTABLE_CLUSTER = 8,
    UNITS_FOR_LARGE_CLUSTERS = 8 * 14 + 1 /* then one of the 8 GPCs has 16, since they come in pairs */
};

#define CANDIDATES(...)                                                                                      \
    .candidate_count = sizeof((int32_t[]){__VA_ARGS__}) / sizeof(int32_t), .candidates = (const int32_t[]) { \
        __VA_ARGS__                                                                                          \
    }
#define ROUNDED ", rounded up to a power of two"

static inline int64_t power_above(int64_t value) {
    return value <= 1 ? 1 : (int64_t)1 << (64 - __builtin_clzll((uint64_t)kd_min(value, INT32_MAX) - 1));
}

static inline int64_t compute_units(const kd_request *request) {
    return kd_min(kd_max(request->problem->key[KD_KEY_COMPUTE_UNITS], 1), MAX_COMPUTE_UNITS);
}

static inline int64_t largest_cluster(const kd_request *request) {
    return compute_units(request) >= UNITS_FOR_LARGE_CLUSTERS ? KD_MAX_CLUSTER : PORTABLE_CLUSTER;
}

#endif
