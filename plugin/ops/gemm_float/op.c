/* It shares gemm_i8's canonical form: the work is a kd_gemm_work with a, b and c alone. */
#include "context.h"
#include "ops/gemm_i8/canonical.h"

#include <inttypes.h>
#include <string.h>

enum { LARGEST_K = 1 << 30 };

static const kd_key keys[] = {
    KD_DESCRIBE_GEMM_KEYS(KD_FLOAT_TYPES, KD_F32, KD_FLOAT_TYPES),
    [KD_KEY_B_TYPE] = {"b", kd_dtype_words, KD_FLOAT_TYPES, KD_F16},
};

static kd_status check(const kd_problem *problem) {
    const int64_t *key = problem->key;
    if (key[KD_KEY_K] > LARGEST_K)
        return kd_fail(KD_INVALID_ARGUMENT, "a and b have K = %" PRId64 "; the limit is 2^30", key[KD_KEY_K]);
    return kd_check_product("batch * m * n", key[KD_KEY_BATCH], key[KD_KEY_M], key[KD_KEY_N]);
}

KD_DEFINE_OP(gemm_float, keys, check);

kd_status kd_gemm_float(kd_context *context, const kd_gemm_float_args *args, const kd_call *call) {
    kd_operand operands[KD_GEMM_OPERANDS] = {
        [KD_GEMM_A] = {"a", args->a, KD_FLOAT_TYPES, KD_INPUT},
        [KD_GEMM_B] = {"b", args->b, KD_FLOAT_TYPES, KD_INPUT},
        [KD_GEMM_C] = {"c", args->c, KD_FLOAT_TYPES, KD_OUTPUT},
    };
    KD_TRY(kd_operands_check(operands, KD_GEMM_C + 1, call));
    kd_gemm_work work = {0};
    kd_problem as_i8 = {0}, problem = {&kd_op_gemm_float, {[KD_KEY_B_TYPE] = args->b->dtype}};
    KD_TRY(kd_canonical_gemm(operands, &work, &as_i8));
    memcpy(problem.key, as_i8.key, KD_GEMM_KEYS * sizeof *problem.key);
    return kd_dispatch(context, &problem, operands[KD_GEMM_C].count ? &work : NULL, call);
}
