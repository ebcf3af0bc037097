/* Checks that every op makes on its tensors. Each message names the argument. */
#ifndef KD_OPS_OPERAND_H
#define KD_OPS_OPERAND_H

#include "arch/view.h"
#include "error.h"
#include "ops/description.h"

typedef struct kd_operand {
    const char *name;
    const kd_tensor *tensor;
    uint32_t dtypes; /* a KD_TYPE bit for each that is allowed */
    uint32_t role;   /* enum kd_role */
    /* Start as zero, and are set by kd_operands_check if the tensor is present: */
    kd_view view;
    int64_t count;
    int64_t bytes; /* from the first element to the end of the last */
} kd_operand;

/* Checks each tensor alone, then that no output overlaps itself, another tensor or the workspace, and
 * the shapes that their roles ask for. */
kd_status kd_operands_check(kd_operand *operands, int count, const kd_call *call);

/* These pass for an absent operand. */
kd_status kd_check_same_shape(const kd_operand *operand, const kd_tensor *model, const char *model_name);
kd_status kd_check_broadcasts(const kd_operand *operand, const kd_tensor *model, const char *model_name);

/* Refuses three sizes that no tensor could have together. */
kd_status kd_check_product(const char *name, int64_t a, int64_t b, int64_t c);

/* Fails with "<name> has shape [2, 3], but <wanted>". */
KD_PRINTF(2)
__attribute__((cold)) void kd_set_shape_error(const kd_operand *operand, const char *wanted, ...);
#define kd_fail_shape(operand, ...) (kd_set_shape_error(operand, __VA_ARGS__), (kd_status)KD_INVALID_ARGUMENT)

typedef struct kd_shape_text {
    char text[KD_MAX_RANK * 22 + 3];
} kd_shape_text;

kd_shape_text kd_format_shape(const kd_tensor *tensor);

static inline int64_t kd_last_length(const kd_tensor *tensor) {
    return tensor->rank > 0 ? tensor->shape[tensor->rank - 1] : 1;
}

/* Whether, in each of `count` operands, a slow dimension goes on where a fast one of `size` ends. */
static inline bool kd_strides_continue(const int64_t *slow, const int64_t *fast, int64_t size, int count) {
    for (int i = 0; i < count; i++)
        if (slow[i] != fast[i] * size)
            return false;
    return true;
}

/* The stride that kernels get: 0 along an axis of length 1, which makes it broadcast, and in an empty
 * tensor. */
static inline int64_t kd_stride_of(const kd_operand *operand, int axis) {
    return operand->count && operand->tensor->shape[axis] > 1 ? operand->tensor->strides[axis] : 0;
}

#endif
