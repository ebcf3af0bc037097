#include "context.h"
#include "ops/gemm_i8/canonical.h"

#include <inttypes.h>

/* The largest K at which 128 * 128 * K, and 255 * 128 * K, fit an int32. */
enum { LARGEST_K = 131071, LARGEST_K_WIDE = 65793 };

#define A_TYPES (KD_TYPE(KD_I8) | KD_TYPE(KD_U8))
#define B_TYPES (KD_TYPE(KD_I8) | KD_TYPE(KD_I4))
#define C_TYPES (KD_FLOAT_TYPES | KD_TYPE(KD_I8) | KD_TYPE(KD_I32))

static const char *const scales[] = {"row", "32", NULL};
static const char *const zero_points[] = {"no", "row", "summed", "32", NULL};
static const char *const activations[] = {"none", "relu", "silu", "gelu_erf", "gelu_tanh", NULL};

static const kd_key keys[] = {
    KD_DESCRIBE_GEMM_KEYS(A_TYPES, KD_I8, C_TYPES),
    [KD_KEY_SCALES] = {"scales", scales},
    [KD_KEY_WEIGHTS] = {"weights", kd_dtype_words, B_TYPES, KD_I8},
    [KD_KEY_A_ZERO] = {"a_zero", zero_points},
    [KD_KEY_ACT] = {"act", activations},
};

static kd_status refuse_with_raw_sums(const char *name) {
    return kd_fail(KD_INVALID_ARGUMENT, "c is i32, which holds the raw sums, so %s cannot apply", name);
}

static kd_status check(const kd_problem *problem) {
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

KD_DEFINE_OP(gemm_i8, keys, check);

static kd_status check_no_epilogue(const kd_operand *operands, kd_blend blend) {
    static const int epilogue_operands[] = {KD_GEMM_A_SCALE, KD_GEMM_B_SCALE, KD_GEMM_BIAS, KD_GEMM_RESIDUAL};
    for (int i = 0; i < KD_COUNT(epilogue_operands); i++)
        if (operands[epilogue_operands[i]].tensor)
            return refuse_with_raw_sums(operands[epilogue_operands[i]].name);
    if (blend.alpha != 1)
        return refuse_with_raw_sums("alpha");
    return blend.beta != 0 ? refuse_with_raw_sums("beta") : KD_OK;
}

kd_status kd_gemm_i8(kd_context *context, const kd_gemm_i8_args *args, const kd_call *call) {
    kd_operand operands[KD_GEMM_OPERANDS] = {
        [KD_GEMM_A] = {"a", args->a, A_TYPES, KD_INPUT},
        [KD_GEMM_B] = {"b", args->b, B_TYPES, KD_INPUT},
        [KD_GEMM_C] = {"c", args->c, C_TYPES, KD_OUTPUT},
        [KD_GEMM_A_SCALE] = {"a_scale", args->a_scale, KD_FLOAT_TYPES, KD_OPTIONAL},
        [KD_GEMM_B_SCALE] = {"b_scale", args->b_scale, KD_FLOAT_TYPES, KD_OPTIONAL},
        [KD_GEMM_A_ZERO] = {"a_zero", args->a_zero, KD_TYPE(KD_I32), KD_OPTIONAL},
        [KD_GEMM_B_SUM] = {"b_sum", args->b_sum, KD_TYPE(KD_I32), KD_OPTIONAL},
        [KD_GEMM_BIAS] = {"bias", args->bias, KD_FLOAT_TYPES, KD_OPTIONAL},
        [KD_GEMM_RESIDUAL] = {"residual", args->residual, KD_FLOAT_TYPES, KD_OPTIONAL | KD_IN_PLACE},
    };
    KD_TRY(kd_operands_check(operands, KD_GEMM_OPERANDS, call));
    KD_TRY(kd_check_word(&keys[KD_KEY_ACT], args->act));
    kd_gemm_work work = {.blend = kd_blend_of(args->alpha, args->beta), .act = args->act};
    if (args->c->dtype == KD_I32)
        KD_TRY(check_no_epilogue(operands, work.blend));

    kd_problem problem = {&kd_op_gemm_i8, {[KD_KEY_ACT] = args->act}};
    KD_TRY(kd_canonical_gemm(operands, &work, &problem));
    return kd_dispatch(context, &problem, operands[KD_GEMM_C].count ? &work : NULL, call);
}
