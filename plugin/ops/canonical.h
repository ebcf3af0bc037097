/* Reduces the tensors of a row op or an elementwise op to a kd_space. */
#ifndef KD_OPS_CANONICAL_H
#define KD_OPS_CANONICAL_H

#include "ops/call.h"
#include "rows/space.h"

/* A call's axes as the host gave them, with each operand's strides. */
typedef struct kd_axes {
    int rank;
    kd_dim dim[KD_SPACE_DIMS];
    uint32_t reduced;    /* a bit per axis */
    bool keep_col_order; /* because flat indices into cols are reported */
    bool without_inner;  /* for kernels that know rows and cols alone */
    uint32_t per_row;    /* a bit per operand that holds one value per row */
} kd_axes;

/* Takes the shape of operands[0]; the others are aligned with it at their last axis, and broadcast. */
void kd_axes_init(kd_axes *axes, const kd_operand *operands, int count);

/* Gives one more operand its strides, with its last axis aligned with the one before `end`. */
void kd_axes_bind(kd_axes *axes, const kd_operand *operands, int which, int end);

/* Turns an op's `axes` argument into a bit per axis of x. */
kd_status kd_reduced_axes(uint32_t mask, const kd_operand *x, uint32_t *reduced);

/* These fill in the space, which starts as zero, and the problem's sizes, types and layout, from the call's
 * first `count` operands. Operand 0 is the main input and operand 1 the main output. The axes are used up. */
void kd_canonical_rows(kd_op_call *call, int count, kd_axes *axes, kd_space *space);
void kd_canonical_elements(kd_op_call *call, int count, kd_space *space);

/* Sets rows and cols to the tensor's own: its last axis is cols. */
void kd_key_own_sizes(const kd_tensor *tensor, kd_problem *problem);

/* The `check` of an op whose problem has rows, cols and inner; the second is for ops where inner must be
 * 1. */
kd_status kd_check_row_problem(const kd_problem *problem);
kd_status kd_check_flat_problem(const kd_problem *problem);

#endif
