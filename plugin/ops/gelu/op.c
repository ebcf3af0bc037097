#include "gelu/args.h"
#include "ops/canonical.h"

KD_IMPLEMENT_OP(gelu, kd_gelu_kernels, kd_check_flat_problem);
KD_IMPLEMENT_OP(gelu_backward, kd_gelu_backward_kernels, kd_check_flat_problem);

static kd_status run(kd_op_call *call, int32_t form) {
    kd_gelu_work work = {.form = form};
    kd_canonical_elements(call, call->operand_count, &work.space);
    return kd_run(call, &work, call->operand[KD_GELU_X].count);
}

kd_status kd_run_gelu(kd_op_call *call, const kd_gelu_args *args) {
    return run(call, args->form);
}

kd_status kd_run_gelu_backward(kd_op_call *call, const kd_gelu_backward_args *args) {
    return run(call, args->form + KD_GELU_SLOPE);
}
