#include "gemm/experts.h"
#include "ops/planes/describe.h"

#define F32 KD_TYPE(KD_F32)
#define BYTES (KD_TYPE(KD_U8) | KD_TYPE(KD_I8))
#define SCALES(role) KD_TENSOR(scales, KD_TYPE(KD_U8) | F32, role)
#define FORMAT KD_FIELD(format, WORD, int32_t, .word_count = KD_BLOCK_FORMAT_COUNT, .words = kd_format_words)

#define NUMBERED(name, number, ...) [number] = #name,
#define INTEGER_WEIGHTS KD_BLOCK_FORMATS(NUMBERED)[KD_I8_ROWS] = "i8"
static KD_WORDS(integer_weights, INTEGER_WEIGHTS);
static KD_WORDS(weight_types, INTEGER_WEIGHTS, [KD_FLOAT_FORMATS + KD_F32] = "f32",
                [KD_FLOAT_FORMATS + KD_F16] = "f16", [KD_FLOAT_FORMATS + KD_BF16] = "bf16");
static KD_WORDS(glus, "silu", "gelu_tanh", "gelu_erf", "oai");

#define KEYS(dtypes, dtype, experts, formats)                                                       \
    KD_DESCRIBE_COMMON_KEYS(dtypes, dtype, F32, KD_F32),                                            \
        [KD_KEY_M] = {"m", NULL, 0, KD_KEY_REQUIRED}, [KD_KEY_N] = {"n", NULL, 0, KD_KEY_REQUIRED}, \
        [KD_KEY_K] = {"k", NULL, 0, KD_KEY_REQUIRED}, [KD_KEY_SLOTS] = {"slots", NULL, 0, 1},       \
        [KD_KEY_EXPERTS] = {"experts", NULL, 0, experts, .is_option = true},                        \
        [KD_KEY_EXPERT_FORMAT] = {"format", formats},                                               \
        [KD_KEY_EXPERT_PRECISION] = {"precision", kd_precision_words}

/* Turns the shape of a into [M, S, N], or [M, N] without `slots`. */
static void results(const kd_tensor *codes, const kd_tensor *slots, kd_tensor *c) {
    *c = (kd_tensor){.dtype = KD_F32, .rank = slots ? 3 : 2, .shape = {c->rank ? c->shape[0] : 1}};
    if (slots)
        c->shape[1] = slots->rank == 2 ? slots->shape[1] : 1;
    c->shape[c->rank - 1] = codes->rank >= 2 ? codes->shape[codes->rank - 2] : 1;
}

#define ARGS kd_gemm_experts_args
#define WORK kd_experts_work

static void expert_results(const void *untyped, kd_tensor *c) {
    const ARGS *args = untyped;
    results(args->codes, args->mix ? NULL : args->ids, c);
}

static const kd_field expert_fields[] = {
    [KD_EXPERTS_A] = KD_TENSOR(a, KD_TYPE(KD_I8) | KD_FLOAT_TYPES, KD_INPUT),
    [KD_EXPERTS_C] = KD_TENSOR(c, F32, KD_OUTPUT, .shape = expert_results),
    [KD_EXPERTS_A_SCALE] = KD_TENSOR(a_scale, F32, KD_OPTIONAL),
    [KD_EXPERTS_PLANES] = KD_TENSOR(codes, BYTES | KD_FLOAT_TYPES, KD_INPUT),
    KD_BYTES(extra, KD_OPTIONAL),
    SCALES(KD_OPTIONAL),
    [KD_EXPERTS_CODEBOOK] = KD_BYTES(codebook, KD_OPTIONAL),
    [KD_EXPERTS_IDS] = KD_TENSOR(ids, KD_TYPE(KD_I32), KD_INPUT),
    [KD_EXPERTS_BIAS] = KD_TENSOR(bias, F32, KD_OPTIONAL),
    [KD_EXPERTS_MIX] = KD_TENSOR(mix, F32, KD_OPTIONAL, .key = KD_KEY_MIX),
    [KD_EXPERTS_RESIDUAL] = KD_TENSOR(residual, F32, KD_OPTIONAL | KD_IN_PLACE),
    FORMAT,
    KD_PRECISION(KD_KEY_EXPERT_PRECISION),
};
#undef ARGS

static const kd_key expert_keys[] = {
    KEYS(KD_TYPE(KD_I8) | KD_FLOAT_TYPES, KD_I8, KD_KEY_REQUIRED, weight_types),
    [KD_KEY_MIX] = {"mix", kd_flag_words},
};

KD_DESCRIBE_OP(gemm_experts, expert_fields, expert_keys);

#define ARGS kd_gemm_glu_args

static void glu_results(const void *args, kd_tensor *c) {
    results(((const ARGS *)args)->codes, ((const ARGS *)args)->ids, c);
}

static void glu_codes(const void *args, kd_tensor *q) {
    glu_results(args, q);
    q->dtype = KD_I8;
}

static void glu_scales(const void *args, kd_tensor *scale) {
    glu_results(args, scale);
    kd_shape_per_32(args, scale);
}

static const kd_field glu_fields[] = {
    [KD_EXPERTS_A] = KD_TENSOR(a, KD_TYPE(KD_I8), KD_INPUT),
    [KD_EXPERTS_C] = KD_TENSOR(c, F32, KD_OUTPUT, .shape = glu_results),
    [KD_EXPERTS_A_SCALE] = KD_TENSOR(a_scale, F32, KD_INPUT),
    [KD_EXPERTS_PLANES] = KD_TENSOR(codes, BYTES, KD_INPUT),
    KD_BYTES(extra, KD_OPTIONAL),
    SCALES(KD_INPUT),
    [KD_EXPERTS_CODEBOOK] = KD_BYTES(codebook, KD_OPTIONAL),
    [KD_EXPERTS_IDS] = KD_TENSOR(ids, KD_TYPE(KD_I32), KD_OPTIONAL),
    [KD_EXPERTS_BIAS] = KD_TENSOR(bias, F32, KD_OPTIONAL),
    [KD_EXPERTS_Q] =
        KD_TENSOR(q, KD_TYPE(KD_I8), KD_OUTPUT | KD_OPTIONAL, .key = KD_KEY_GLU_Q, .shape = glu_codes),
    KD_TENSOR(q_scale, F32, KD_OUTPUT | KD_OPTIONAL, .shape = glu_scales),
    FORMAT,
    KD_WORD(glu, glus, .key = KD_KEY_GLU, KD_TO(glu)),
    KD_REAL(limit, KD_FINITE | KD_NOT_NEGATIVE, KD_TO(limit), .fallback = 7),
    KD_FLAG(up_first),
    KD_PRECISION(KD_KEY_EXPERT_PRECISION),
    KD_RESERVED,
};

static const kd_key glu_keys[] = {
    KEYS(KD_TYPE(KD_I8), KD_I8, 0, integer_weights),
    [KD_KEY_GLU_Q] = {"q", kd_flag_words},
    [KD_KEY_GLU] = {"glu", glus},
};

KD_DESCRIBE_OP(gemm_glu, glu_fields, glu_keys);
