/* What a kernel's `run` function calls to start work on the job's device. */
#ifndef KD_LAUNCH_H
#define KD_LAUNCH_H

#include "op.h"

typedef struct kd_device kd_device; /* see drivers/driver.h */

struct kd_job {
    kd_request request;
    kd_device *device;
    void *const *functions; /* the kernel's entries, as loaded on that device */
    kd_stream stream;
    void *workspace; /* on 256 bytes, as large as the kernel asked, with arbitrary content */
};

/* A GPU launch. Zero stands for 1 in y, z and cluster. */
typedef struct kd_grid {
    uint32_t x, y, z; /* in workgroups; x * threads stays below 2^32, and y and z below 65536 */
    uint32_t threads;
    uint32_t shared_bytes; /* dynamic, and at most the entry's; 0 for all of that */
    uint32_t cluster;      /* workgroups along x that form a cluster; sm_90 only */
    /* sm_90 only, ignored elsewhere: may start before the previous kernel ends. The kernel must then wait for
     * that one itself before it touches memory. */
    bool starts_early;
} kd_grid;

/* Launches one of the kernel's entries, whose single parameter is the struct at `args`. */
kd_status kd_launch(const kd_job *job, int entry, kd_grid grid, const void *args);

/* A view of a byte matrix for sm_90's tensor memory accelerator: boxes of `box_rows` rows by 128 bytes land
 * in shared memory with the 128-byte swizzle, and read as zero outside the matrix. */
typedef struct kd_tile_source {
    const void *data;
    uint64_t row_bytes, rows, row_stride;
    uint32_t box_rows;
} kd_tile_source;

/* Writes the 128-byte descriptor, on 64 bytes, that a kernel takes among its arguments. */
kd_status kd_tile_map(const kd_job *job, const kd_tile_source *source, void *map);

enum { KD_CPU_SCRATCH_BYTES = 1 << 20 };

/* One piece of CPU work. `scratch` is KD_CPU_SCRATCH_BYTES of this thread's own, on 64 bytes. */
typedef void kd_task_fn(const void *args, int64_t task, void *scratch);

/* Runs tasks 0 to count - 1 on the CPU device's threads, in any order. A capture copies `args`, so they
 * must not point to the caller's stack. */
kd_status kd_launch_tasks(const kd_job *job, kd_task_fn *task, int64_t count, const void *args,
                          size_t args_bytes);

/* Both are for value >= 0. Most steps are powers of two, and a chain of real divisions would be the slowest
 * part of selection. */
static inline int64_t kd_div(int64_t value, int64_t step) {
    return step & (step - 1) ? value / step : value >> __builtin_ctzll((uint64_t)step);
}

static inline int64_t kd_ceil_div(int64_t value, int64_t step) {
    int64_t whole = kd_div(value, step);
    return whole + (whole * step != value);
}

static inline int64_t kd_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t kd_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

#endif
