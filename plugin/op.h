/* How ops and kernels describe themselves to selection, which knows no op and no vendor. */
#ifndef KD_OP_H
#define KD_OP_H

#include "target.h"

#include <stdbool.h>

enum { KD_MAX_KEYS = 14, KD_MAX_PARAMS = 2, KD_MAX_ENTRIES = 12 };

typedef struct kd_op kd_op;
typedef struct kd_kernel kd_kernel;
typedef struct kd_job kd_job; /* see launch.h */

/* A key of the problem notation. */
typedef struct kd_key {
    const char *name;
    const char *const *words; /* indexed by value, ending in NULL; NULL for a number >= 0 */
    uint32_t allowed;         /* a bit per word that this op takes; 0 for all */
    int64_t fallback;         /* a value, or one of the markers below */
} kd_key;

enum {
    KD_KEY_REQUIRED = -1,
    KD_KEY_AS_DTYPE = -2, /* whatever `dtype` is */
    KD_KEY_OF_DEVICE = -3 /* the device's compute units */
};

/* Every op's keys open with these. The notation prints them last. */
enum { KD_KEY_DTYPE, KD_KEY_OUT, KD_KEY_LAYOUT, KD_KEY_COMPUTE_UNITS, KD_COMMON_KEYS };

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

/* A GPU function. `module` is its source file under kernels/, as "softmax_rows" for softmax/rows.c. */
typedef struct kd_entry {
    const char *module, *symbol;
    uint32_t shared_bytes; /* dynamic shared memory, for NVIDIA kernels that need over 48 KiB */
    bool large_clusters;   /* it may be launched in clusters of over 8 workgroups */
} kd_entry;

struct kd_kernel {
    const char *name;
    const char *summary, *constraints;
    uint32_t needs; /* enum kd_feature */
    const kd_param_info *params;
    int param_count;
    kd_entry entries[KD_MAX_ENTRIES]; /* resolved when a context opens; kd_launch takes an index into them */
    const void *variant;              /* lets one pair of functions serve a family of kernels */

    /* Why the kernel cannot take the request, as a static string that completes "the kernel ...", or NULL if
     * it can. It sets *workspace_bytes if it needs any. A NULL function accepts everything. */
    const char *(*decline)(const kd_request *request, uint64_t *workspace_bytes);
    /* Launches an accepted request. `work` is the op's struct from kernels/<op>/args.h. */
    kd_status (*run)(const kd_job *job, const void *work);
};

typedef struct kd_kernel_list {
    const kd_kernel *kernels;
    int count;
} kd_kernel_list;

#define KD_KERNEL_LIST(name, array) \
    const kd_kernel_list name = {array, (int)(sizeof(array) / sizeof *(array))}

struct kd_op {
    const char *name;
    int id; /* its place in kd_ops */
    const kd_key *keys;
    int key_count;
    /* Each target finds in these exactly one kernel named "generic", which accepts everything and needs no
     * workspace. */
    const kd_kernel_list *const *lists;
    int list_count;
    /* Optional: refuses a problem that no call could have, with the error message set. */
    kd_status (*check)(const kd_problem *problem);
};

enum {
#define KD_OP(name) KD_OP_ID_##name,
#include "ops/ops.def"
#undef KD_OP
    KD_OP_COUNT
};

extern const kd_op *const kd_ops[KD_OP_COUNT];

/* NULL if unknown. */
const kd_op *kd_op_find(const char *name);

/* The op's kernels that are built for `target`, by index; NULL after the last. */
const kd_kernel *kd_op_kernel(const kd_op *op, const kd_target *target, int index);

/* The index that kd_op_kernel knows a name by, or -1. */
int kd_op_kernel_index(const kd_op *op, const kd_target *target, const char *name);

/* The key at a place of the notation. */
static inline int kd_key_at(const kd_op *op, int place) {
    return (place + KD_COMMON_KEYS) % op->key_count;
}

static inline bool kd_key_allows(const kd_key *key, int word) {
    return !key->allowed || (key->allowed >> word & 1);
}

#endif
