#include "elementwise/args.h"
#include "ops/layer.h"

KD_IMPLEMENT_OP(elementwise, kd_elementwise_kernels, kd_check_problem_with_codes);

kd_status kd_run_elementwise(kd_op_call *call, const kd_elementwise_args *args) {
    KD_TRY(kd_check_codes(&call->operand[KD_LAYER_Q]));
    if (args->b && args->op == KD_ELEMENTWISE_COPY)
        return kd_fail(KD_INVALID_ARGUMENT, "b is given, but op=copy takes none");
    if (!args->b && (args->op == KD_ELEMENTWISE_ADD || args->op == KD_ELEMENTWISE_MUL))
        return kd_fail(KD_INVALID_ARGUMENT, "b is NULL, but op=%s needs it",
                       kd_op_elementwise.keys[KD_KEY_FLAVOUR].words[args->op]);

    kd_elementwise_work work = {.q_scale = args->q_scale ? args->q_scale->data : NULL};
    if (args->q)
        kd_canonical_last_axis(call, KD_LAYER_Q + 1, false, &work.space);
    else
        kd_canonical_elements(call, KD_LAYER_Q, &work.space);
    return kd_run(call, &work, call->operand[KD_LAYER_X].count);
}
