#include "ops/canonical.h"
#include "softmax/args.h"

KD_IMPLEMENT_OP(softmax, kd_softmax_kernels, kd_check_row_problem);
KD_IMPLEMENT_OP(softmax_backward, kd_softmax_backward_kernels, kd_check_row_problem);

static kd_status run(kd_op_call *call, uint32_t mask, kd_space *space, void *work) {
    kd_axes axes;
    kd_axes_init(&axes, call->operand, call->operand_count);
    KD_TRY(kd_reduced_axes(mask, call->operand, &axes.reduced));
    kd_canonical_rows(call, call->operand_count, &axes, space);
    return kd_run(call, work, call->operand[0].count);
}

kd_status kd_run_softmax(kd_op_call *call, const kd_softmax_args *args) {
    kd_softmax_work work = {0};
    return run(call, args->axes, &work.space, &work);
}

kd_status kd_run_softmax_backward(kd_op_call *call, const kd_softmax_backward_args *args) {
    kd_softmax_backward_work work = {0};
    return run(call, args->axes, &work.space, &work);
}
