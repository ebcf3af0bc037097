#include "ops/gemm/canonical.h"
#include "ops/planes/checks.h"

#include <inttypes.h>

/* The largest K at which 128 * 128 * K, and 255 * 128 * K, fit an int32. */
enum { LARGEST_K = 131071, LARGEST_K_WIDE = 65793 };
enum { LARGEST_FLOAT_K = 1 << 30 };

static kd_status refuse_with_raw_sums(const char *name) {
    return kd_fail(KD_INVALID_ARGUMENT, "c is i32, which holds the raw sums, so %s cannot apply", name);
}

static kd_status check_i8(const kd_problem *problem) {
    const int64_t *key = problem->key;
    int64_t k = key[KD_KEY_K];
    bool wide = key[KD_KEY_DTYPE] == KD_U8 || key[KD_KEY_A_ZERO] != KD_ZERO_NONE;
    if (k > (wide ? LARGEST_K_WIDE : LARGEST_K))
        return kd_fail(KD_INVALID_ARGUMENT,
                       "a and b have K = %" PRId64 ", which could overflow int32; the limit%s is %d", k,
                       wide ? " with u8 or a_zero" : "", wide ? LARGEST_K_WIDE : LARGEST_K);
    if (key[KD_KEY_SCALES] == KD_SCALES_32 && k % KD_GEMM_BLOCK)
        return kd_fail(KD_INVALID_ARGUMENT, "scales=32 needs k to be a multiple of 32, but it is %" PRId64,
                       k);
    if (key[KD_KEY_A_ZERO] == KD_ZERO_32 && key[KD_KEY_SCALES] != KD_SCALES_32)
        return kd_fail(KD_INVALID_ARGUMENT, "a_zero=32 needs scales=32");
    if (key[KD_KEY_OUT] == KD_I32 && key[KD_KEY_SCALES] == KD_SCALES_32)
        return refuse_with_raw_sums("a scale or a_zero per block");
    if (key[KD_KEY_OUT] == KD_I32 && key[KD_KEY_ACT] != KD_ACT_NONE)
        return refuse_with_raw_sums("act");
    return kd_check_product("batch * m * n", key[KD_KEY_BATCH], key[KD_KEY_M], key[KD_KEY_N]);
}

static kd_status check_float(const kd_problem *problem) {
    const int64_t *key = problem->key;
    if (key[KD_KEY_K] > LARGEST_FLOAT_K)
        return kd_fail(KD_INVALID_ARGUMENT, "a and b have K = %" PRId64 "; the limit is 2^30", key[KD_KEY_K]);
    return kd_check_product("batch * m * n", key[KD_KEY_BATCH], key[KD_KEY_M], key[KD_KEY_N]);
}

static kd_status check_quant(const kd_problem *problem) {
    const int64_t *key = problem->key;
    KD_TRY(kd_check_weight_row((int32_t)key[KD_KEY_FORMAT], "k", key[KD_KEY_K]));
    return kd_check_product("batch * m * n", key[KD_KEY_BATCH], key[KD_KEY_M], key[KD_KEY_N]);
}

KD_IMPLEMENT_OP(gemm_quant, kd_gemm_quant_kernels, check_quant);
KD_IMPLEMENT_OP(gemm_i8, kd_gemm_i8_kernels, check_i8);
KD_IMPLEMENT_OP(gemm_float, kd_gemm_float_kernels, check_float);

static kd_status check_no_epilogue(const kd_operand *operands, const kd_gemm_i8_args *args) {
    static const int epilogue_operands[] = {KD_GEMM_A_SCALE, KD_GEMM_B_SCALE, KD_GEMM_BIAS, KD_GEMM_RESIDUAL};
    for (int i = 0; i < KD_COUNT(epilogue_operands); i++)
        if (operands[epilogue_operands[i]].tensor)
            return refuse_with_raw_sums(operands[epilogue_operands[i]].name);
    if (kd_factor_value(args->alpha) != 1)
        return refuse_with_raw_sums("alpha");
    return args->beta != 0 ? refuse_with_raw_sums("beta") : KD_OK;
}

static kd_status run(kd_op_call *call) {
    kd_gemm_work work = {0};
    KD_TRY(kd_canonical_gemm(call, &work));
    return kd_run(call, &work, call->operand[KD_GEMM_C].count);
}

kd_status kd_run_gemm_i8(kd_op_call *call, const kd_gemm_i8_args *args) {
    if (args->c->dtype == KD_I32)
        KD_TRY(check_no_epilogue(call->operand, args));
    return run(call);
}

kd_status kd_run_gemm_float(kd_op_call *call, const kd_gemm_float_args *args) {
    (void)args;
    return run(call);
}

kd_status kd_run_gemm_quant(kd_op_call *call, const kd_gemm_quant_args *args) {
    (void)args;
    return run(call);
}
