#include "norm/args.h"
#include "ops/layer.h"

KD_IMPLEMENT_OP(norm, kd_norm_kernels, kd_check_problem_with_codes);

enum { WEIGHT = KD_LAYER_OTHER, BIAS = KD_LAYER_Q + 2 };

kd_status kd_run_norm(kd_op_call *call, const kd_norm_args *args) {
    const kd_operand *operand = call->operand;
    KD_TRY(kd_check_least_rank(&operand[KD_LAYER_X], 1));
    KD_TRY(kd_check_codes(&operand[KD_LAYER_Q]));
    KD_TRY(kd_check_vector(&operand[WEIGHT], kd_last_length(args->x)));
    KD_TRY(kd_check_vector(&operand[BIAS], kd_last_length(args->x)));

    kd_norm_work work = {.bias = kd_vector_of(&operand[BIAS]),
                         .q_scale = args->q_scale ? args->q_scale->data : NULL};
    kd_canonical_last_axis(call, KD_LAYER_Q + 1, false, &work.space);
    return kd_run(call, &work, operand[KD_LAYER_X].count);
}
