#include "op.h"

#include <string.h>

#define KD_OP(name) extern const kd_op_implementation kd_##name##_implementation;
#include "ops.def"
#undef KD_OP

static const kd_op_implementation *const implementations[KD_OP_COUNT] = {
#define KD_OP(name) &kd_##name##_implementation,
#include "ops.def"
#undef KD_OP
};

kd_status kd_problem_check(const kd_problem *problem) {
    return implementations[problem->op->id]->check(problem);
}

const kd_kernel *kd_op_kernel(const kd_op *op, const kd_target *target, int index) {
    for (const kd_kernel_list *list = implementations[op->id]->kernels; list; list = list->next) {
        for (int i = 0; i < list->count; i++) {
            const kd_kernel *kernel = &list->kernels[i];
            if (!(kernel->needs & ~target->features) && index-- == 0)
                return kernel;
        }
    }
    return NULL;
}

int kd_op_kernel_index(const kd_op *op, const kd_target *target, const char *name) {
    for (int index = 0;; index++) {
        const kd_kernel *kernel = kd_op_kernel(op, target, index);
        if (!kernel)
            return -1;
        if (!strcmp(kernel->name, name))
            return index;
    }
}
