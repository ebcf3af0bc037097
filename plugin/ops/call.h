/* One call of an op, on its way from the table to a kernel. */
#ifndef KD_OPS_CALL_H
#define KD_OPS_CALL_H

#include "context.h"
#include "ops/operand.h"

typedef struct kd_op_call {
    kd_context *context;
    const void *args;
    kd_call how;
    kd_problem problem;
    int operand_count;
    kd_operand operand[KD_MOST_TENSORS]; /* in the order of the op's fields */
} kd_op_call;

/* Checks all that the op's description says of `args`, and sets the keys that its fields name. */
kd_status kd_op_call_open(kd_op_call *call, kd_context *context, const kd_op *op, const void *args,
                          const kd_call *how);

/* An op's own part: it checks the rest, sets the other keys, and runs its work struct. */
#define KD_OP(name) kd_status kd_run_##name(kd_op_call *call, const kd_##name##_args *args);
#include "ops.def"
#undef KD_OP

/* Adds the options that the description passes on to `work`, and runs it. A call with no results to compute
 * still has a kernel chosen for it. */
kd_status kd_run(kd_op_call *call, void *work, int64_t result_count);

#endif
