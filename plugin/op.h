/* How ops describe themselves to selection, which knows no op and no vendor. */
#ifndef KD_OP_H
#define KD_OP_H

#include "target.h"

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

struct kd_op {
    const char *name;
    int id; /* its place in kd_ops */
    const kd_key *keys;
    int key_count;
    /* Each target finds in these exactly one kernel named "generic", which accepts everything and needs no
     * workspace. */
    const kd_kernel_list *kernels;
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
