#include "run/ops.h"

/* Each macro names a member of ARGS, the argument struct of the op being described. */
#define FIELD(member, field_kind, ...) {#member, field_kind, offsetof(ARGS, member), __VA_ARGS__}
#define INPUT(member) FIELD(member, FIELD_INPUT, .optional = false)
#define OPTIONAL_INPUT(member) FIELD(member, FIELD_INPUT, .optional = true)
#define OUTPUT(member, ...) FIELD(member, FIELD_OUTPUT, .shape = __VA_ARGS__)
#define WORD(member, ...) FIELD(member, FIELD_WORD, .words = (const char *const[]){__VA_ARGS__, NULL})
#define OPTION(member, kind) FIELD(member, FIELD_##kind, .optional = true)
#define ALPHA_BETA OPTION(alpha, FACTOR), OPTION(beta, NUMBER)

#define OP(op, ...)                                                                          \
    static kd_status call_##op(kd_context *context, const void *args, const kd_call *call) { \
        return api->op(context, args, call);                                                 \
    }                                                                                        \
    static const runnable_op op##_op = {#op, sizeof(ARGS), call_##op, {__VA_ARGS__}}

#define SOFTMAX_ALGO WORD(algo, "accurate", "fast", "log")
#define GELU_FORM WORD(form, "erf", "tanh", "quick")
#define LIKE_INPUT NULL

#define ARGS kd_softmax_args
OP(softmax, INPUT(x), OUTPUT(y, LIKE_INPUT), OPTIONAL_INPUT(mask), OPTION(axes, AXES), SOFTMAX_ALGO,
   OPTION(scale, FACTOR), WORD(masked_rows, "nan", "zero"), ALPHA_BETA);
#undef ARGS

#define ARGS kd_softmax_backward_args
OP(softmax_backward, INPUT(y), INPUT(dy), OUTPUT(dx, LIKE_INPUT), OPTION(axes, AXES), SOFTMAX_ALGO,
   ALPHA_BETA);
#undef ARGS

static void reduced(const void *args, kd_tensor *y) {
    uint32_t axes = ((const kd_reduce_args *)args)->axes;
    for (int axis = 0; axis < y->rank; axis++)
        if (axes ? axes & KD_AXIS(axis) : axis == y->rank - 1)
            y->shape[axis] = 1;
}

static void reduced_indices(const void *args, kd_tensor *indices) {
    reduced(args, indices);
    indices->dtype = KD_I64;
}

#define ARGS kd_reduce_args
OP(reduce, INPUT(x), OUTPUT(y, reduced), OUTPUT(indices, reduced_indices, .optional = true),
   WORD(op, "sum", "prod", "min", "max", "amax", "mean", "norm1", "norm2", "sumsq", "logsumexp"),
   OPTION(axes, AXES), WORD(nan, "propagate", "skip"), ALPHA_BETA);
#undef ARGS

#define ARGS kd_gelu_args
OP(gelu, INPUT(x), OUTPUT(y, LIKE_INPUT), OPTIONAL_INPUT(gate), GELU_FORM, ALPHA_BETA);
#undef ARGS

#define ARGS kd_gelu_backward_args
OP(gelu_backward, INPUT(x), INPUT(dy), OUTPUT(dx, LIKE_INPUT), GELU_FORM, ALPHA_BETA);
#undef ARGS

static void codes(const void *args, kd_tensor *q) {
    (void)args;
    q->dtype = KD_I8;
}

static void scales(const void *args, kd_tensor *scale) {
    int32_t per = ((const kd_quantize_args *)args)->per;
    if (per == KD_PER_32 && scale->rank > 0)
        scale->shape[scale->rank - 1] /= 32;
    else if (per == KD_PER_ROW && scale->rank > 1)
        scale->rank--;
    else
        *scale = (kd_tensor){.rank = scale->rank > 0, .shape = {1}};
    scale->dtype = KD_F32;
}

static void zero_points(const void *args, kd_tensor *zero) {
    scales(args, zero);
    zero->dtype = KD_I32;
}

static bool given(const void *args) {
    return ((const kd_quantize_args *)args)->given;
}

#define ARGS kd_quantize_args
OP(quantize, INPUT(x), OUTPUT(q, codes), OUTPUT(scale, scales, .is_given = given),
   OUTPUT(zero, zero_points, .is_given = given, .optional = true), WORD(per, "row", "tensor", "32"),
   WORD(given, "0", "1"));
#undef ARGS

/* The length of an axis counted from the last, which is 1; an axis that is not there broadcasts. */
static int64_t length_from_end(const kd_tensor *tensor, int back) {
    return back <= tensor->rank ? tensor->shape[tensor->rank - back] : 1;
}

/* [..., M, N] from [..., M, K] and [..., N, K]. */
static void shape_product(const kd_tensor *a, const kd_tensor *b, kd_tensor *c) {
    int rank = a->rank > b->rank ? a->rank : b->rank;
    *c = (kd_tensor){.dtype = KD_F32, .rank = rank > 2 ? rank : 2};
    c->shape[c->rank - 1] = length_from_end(b, 2);
    c->shape[c->rank - 2] = length_from_end(a, 2);
    for (int back = 3; back <= c->rank; back++)
        c->shape[c->rank - back] = length_from_end(length_from_end(a, back) == 1 ? b : a, back);
}

static void gemm_product(const void *args, kd_tensor *c) {
    const kd_gemm_i8_args *gemm = args;
    shape_product(gemm->a, gemm->b, c);
}

#define ARGS kd_gemm_i8_args
OP(gemm_i8, INPUT(a), INPUT(b), OUTPUT(c, gemm_product), OPTIONAL_INPUT(a_scale), OPTIONAL_INPUT(b_scale),
   OPTIONAL_INPUT(a_zero), OPTIONAL_INPUT(b_sum), OPTIONAL_INPUT(bias), OPTIONAL_INPUT(residual),
   WORD(act, "none", "relu", "silu", "gelu_erf", "gelu_tanh"), ALPHA_BETA);
#undef ARGS

static void block_scales(const void *args, kd_tensor *scale) {
    (void)args;
    scales(&(kd_quantize_args){.per = KD_PER_32}, scale);
}

#define CODES OUTPUT(q, codes, .optional = true), OUTPUT(q_scale, block_scales, .optional = true)

#define ARGS kd_norm_args
OP(norm, INPUT(x), OUTPUT(y, LIKE_INPUT), OPTIONAL_INPUT(weight), OPTIONAL_INPUT(bias), CODES,
   WORD(kind, "rms", "layer"), OPTION(eps, NUMBER));
#undef ARGS

#define ARGS kd_elementwise_args
OP(elementwise, INPUT(a), OUTPUT(y, LIKE_INPUT), OPTIONAL_INPUT(b), CODES,
   WORD(op, "copy", "add", "mul", "swiglu"), OPTION(alpha, FACTOR));
#undef ARGS

#define ARGS kd_rope_args
OP(rope, INPUT(x), OUTPUT(y, LIKE_INPUT), INPUT(positions), OPTIONAL_INPUT(divisors),
   WORD(pairs, "adjacent", "halves"), OPTION(dims, INTEGER), OPTION(base, NUMBER), OPTION(scale, FACTOR),
   OPTION(yarn_mix, NUMBER), OPTION(yarn_low, NUMBER), OPTION(yarn_high, NUMBER), OPTION(alpha, FACTOR));
#undef ARGS

static void gathered(const void *args, kd_tensor *y) {
    if (y->rank >= 2)
        y->shape[y->rank - 2] = length_from_end(((const kd_gather_args *)args)->indices, 1);
}

#define ARGS kd_gather_args
OP(gather, INPUT(x), OUTPUT(y, gathered), INPUT(indices));
OP(scatter, INPUT(x), OUTPUT(y, LIKE_INPUT, .shaped_by_old = true), INPUT(indices));
#undef ARGS

static void float_product(const void *args, kd_tensor *c) {
    const kd_gemm_float_args *gemm = args;
    shape_product(gemm->a, gemm->b, c);
}

#define ARGS kd_gemm_float_args
OP(gemm_float, INPUT(a), INPUT(b), OUTPUT(c, float_product));
#undef ARGS

const runnable_op *const runnable_ops[] = {
    &softmax_op, &softmax_backward_op, &reduce_op, &gelu_op,   &gelu_backward_op, &quantize_op,   &gemm_i8_op,
    &norm_op,    &elementwise_op,      &rope_op,   &gather_op, &scatter_op,       &gemm_float_op, NULL};
