/* All that a launcher may use: how a kernel describes itself to selection, and how it starts work on a
 * device. The plugin implements the functions. */
#ifndef KD_KERNEL_H
#define KD_KERNEL_H

#include "index_fault.h"
#include "keys.h"

#include <kerndial/kerndial.h>
#include <stdbool.h>
#include <stddef.h>

#define KD_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define KD_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Sets the thread's error message. An argument may be kd_last_error() itself, to wrap a cause. */
KD_PRINTF(1) __attribute__((cold)) void kd_set_error(const char *format, ...);

/* A macro, so that static analysis sees which status is returned. */
#define kd_fail(status, ...) (kd_set_error(__VA_ARGS__), (kd_status)(status))

#define KD_TRY(call)                     \
    do {                                 \
        kd_status tried_status = (call); \
        if (tried_status != KD_OK)       \
            return tried_status;         \
    } while (0)

/* What a kernel needs and a target offers. */
enum kd_feature {
    KD_ON_GPU = 1 << 0,
    KD_ON_MFMA = 1 << 1,
    KD_ON_WMMA = 1 << 2,
    KD_ON_SM80 = 1 << 3,
    KD_ON_SM90 = 1 << 4,
    KD_ON_CPU = 1 << 5,
    KD_ON_AVX2 = 1 << 6,   /* with FMA and F16C */
    KD_ON_AVX512 = 1 << 7, /* F, BW, DQ and VL */
    KD_ON_VNNI = 1 << 8,   /* that of AVX-512 */
    KD_ON_DOT2 = 1 << 9,   /* packed f16 dot products */
    KD_ON_CDNA3 = 1 << 10, /* or later: int8 MFMA over 32 bytes */
    KD_ON_CDNA4 = 1 << 11, /* and over 64 */
    KD_ON_AMX = 1 << 15    /* for int8, and Linux lets the process use it */
};

typedef struct kd_target {
    const char *name;
    enum kd_device_kind kind;
    int wave;
    int compute_units; /* nominal */
    uint32_t features;
    const char *aliases; /* separated by spaces */
} kd_target;

enum { KD_MAX_KEYS = 20, KD_MAX_PARAMS = 4 };

typedef struct kd_op kd_op;         /* the plugin's */
typedef struct kd_device kd_device; /* a driver's */
typedef struct kd_kernel kd_kernel;
typedef struct kd_job kd_job;

/* All that selection knows about a call. Keys beyond the op's count are zero. */
typedef struct kd_problem {
    const kd_op *op;
    int64_t key[KD_MAX_KEYS];
} kd_problem;

/* A problem put to one kernel. */
typedef struct kd_request {
    const kd_problem *problem;
    const kd_target *target;
    const kd_kernel *kernel;
    const int32_t *params; /* in the kernel's order, each within its range */
} kd_request;

/* A GPU function. `module` is its op's folder and its file, as "softmax_forward" for softmax/gpu/forward.c.
 */
typedef struct kd_entry {
    const char *module, *symbol;
    uint32_t shared_bytes; /* dynamic shared memory, for NVIDIA kernels that need over 48 KiB */
    bool large_clusters;   /* it may be launched in clusters of over 8 workgroups */
} kd_entry;

/* All the shared memory that a workgroup can have on any card of an NVIDIA target. */
enum { KD_SM80_SHARED_BYTES = 99 << 10, KD_SM90_SHARED_BYTES = 227 << 10 };

static inline uint32_t kd_shared_limit(uint32_t features) {
    return features & KD_ON_SM90 ? KD_SM90_SHARED_BYTES : KD_SM80_SHARED_BYTES;
}

/* As an entry's shared_bytes: that limit, of which each launch says how much it takes. */
#define KD_ANY_SHARED_BYTES UINT32_MAX

/* Fills in a kd_kernel's entries. */
#define KD_ENTRIES(...)                         \
    .entries = (const kd_entry[]){__VA_ARGS__}, \
    .entry_count = sizeof((kd_entry[]){__VA_ARGS__}) / sizeof(kd_entry)

struct kd_kernel {
    const char *name;
    const char *summary, *constraints;
    uint32_t needs; /* enum kd_feature */
    const kd_param_info *params;
    int param_count;
    const kd_entry *entries; /* resolved when a context opens; kd_launch takes an index into them */
    int entry_count;
    const void *variant; /* lets one pair of functions serve a family of kernels */

    /* Why the kernel cannot take the request, as a static string that completes "the kernel ...", or NULL if
     * it can. It sets *workspace_bytes if it needs any. A NULL function accepts everything. */
    const char *(*decline)(const kd_request *request, uint64_t *workspace_bytes);
    /* Launches an accepted request. `work` is the op's struct from kernels/<op>/args.h. */
    kd_status (*run)(const kd_job *job, const void *work);
};

typedef struct kd_kernel_list {
    const kd_kernel *kernels;
    int count;
    const struct kd_kernel_list *next;
} kd_kernel_list;

/* An op's kernels are the list named kd_<op>_kernels. A third argument chains another list to it. */
#define KD_KERNEL_LIST(name, array, ...) const kd_kernel_list name = {array, KD_COUNT(array), __VA_ARGS__}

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
    /* Programmatic dependent launch, ignored but on sm_90: the kernel may start before the previous kernel
     * ends. The kernel must then wait for that one itself before it touches memory. */
    bool pdl;
} kd_grid;

/* Launches one of the kernel's entries, whose single parameter is the struct at `args`. */
kd_status kd_launch(const kd_job *job, int entry, kd_grid grid, const void *args);

/* Gives the device address at which the job's GPU kernel reports. It is set even when the status is
 * KD_INVALID_ARGUMENT, which tells of an earlier launch's fault. */
kd_status kd_fault_record(const kd_job *job, kd_index_fault **record);

/* A view of byte matrices for sm_90's tensor memory accelerator: boxes of `box_rows` rows by 128 bytes land
 * in shared memory with the 128-byte swizzle, and read as zero outside the matrix. */
typedef struct kd_tma_source {
    const void *data;
    uint64_t row_bytes, rows, row_stride;
    uint32_t box_rows, outer_axes; /* a box is one long on these */
    uint64_t outer_lengths[3], outer_strides[3];
} kd_tma_source;

/* Writes the 128-byte descriptor, on 64 bytes, that a kernel takes among its arguments. */
kd_status kd_tma_descriptor(const kd_job *job, const kd_tma_source *source, void *map);

enum { KD_CPU_SCRATCH_BYTES = 1 << 20 };

/* One piece of CPU work. `scratch` is KD_CPU_SCRATCH_BYTES of this thread's own, on 64 bytes. */
typedef void kd_task_fn(const void *args, int64_t task, void *scratch);

/* Runs tasks 0 to count - 1 on the CPU device's threads, in any order. A capture copies `args`, so they
 * must not point to the caller's stack. */
kd_status kd_launch_tasks(const kd_job *job, kd_task_fn *task, int64_t count, const void *args,
                          size_t args_bytes);

/* Runs on the calling thread, in the stream's order. Its status is that of the op call, or of graph_launch,
 * which first runs the rest of the graph. */
typedef kd_status kd_check_fn(const void *args);
kd_status kd_launch_check(const kd_job *job, kd_check_fn *check, const void *args, size_t args_bytes);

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
