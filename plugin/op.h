/* The ops as selection sees them, which knows no op and no vendor. */
#ifndef KD_OP_H
#define KD_OP_H

#include "ops/description.h"
#include "target.h"

/* What the plugin adds to an op's description. */
typedef struct kd_op_implementation {
    /* Each target finds in these exactly one kernel named "generic", which accepts everything and needs no
     * workspace. */
    const kd_kernel_list *kernels;
    /* Refuses a problem that no call could have, with the error message set. */
    kd_status (*check)(const kd_problem *problem);
} kd_op_implementation;

#define KD_IMPLEMENT_OP(name, kernels, check) \
    extern const kd_kernel_list kernels;      \
    const kd_op_implementation kd_##name##_implementation = {&(kernels), check}

/* Applies its op's check. */
kd_status kd_problem_check(const kd_problem *problem);

/* The op's kernels that are built for `target`, by index; NULL after the last. */
const kd_kernel *kd_op_kernel(const kd_op *op, const kd_target *target, int index);

/* The index that kd_op_kernel knows a name by, or -1. */
int kd_op_kernel_index(const kd_op *op, const kd_target *target, const char *name);

/* The key at a place of the notation. */
static inline int kd_key_at(const kd_op *op, int place) {
    return (place + KD_COMMON_KEYS) % op->key_count;
}

#endif
