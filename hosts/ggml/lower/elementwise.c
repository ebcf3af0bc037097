#include "lower/builders.h"
#include "lower/families.h"
#include "lower/options.h"
#include "releases.h"
#include "views.h"

#include <ggml-impl.h>

/* Where ggml keeps each op's options in op_params. */
enum { LEAKY_RELU_SLOPE = 0 };
enum { XIELU_ALPHA_N = 1, XIELU_ALPHA_P, XIELU_BETA, XIELU_EPS };

/* The op of elementwise for each of ggml's that is no more than that. */
static const int32_t op_for[GGML_OP_COUNT] = {
    [GGML_OP_ADD] = KD_ELEMENTWISE_ADD,   [GGML_OP_SUB] = KD_ELEMENTWISE_SUB,
    [GGML_OP_MUL] = KD_ELEMENTWISE_MUL,   [GGML_OP_DIV] = KD_ELEMENTWISE_DIV,
    [GGML_OP_SQRT] = KD_ELEMENTWISE_SQRT, [GGML_OP_LOG] = KD_ELEMENTWISE_LOG,
    [GGML_OP_SIN] = KD_ELEMENTWISE_SIN,   [GGML_OP_COS] = KD_ELEMENTWISE_COS,
};

static const int32_t op_for_unary[GGML_UNARY_OP_COUNT] = {
    [GGML_UNARY_OP_ABS] = KD_ELEMENTWISE_ABS,
    [GGML_UNARY_OP_SGN] = KD_ELEMENTWISE_SIGN,
    [GGML_UNARY_OP_STEP] = KD_ELEMENTWISE_STEP,
    [GGML_UNARY_OP_TANH] = KD_ELEMENTWISE_TANH,
    [GGML_UNARY_OP_ELU] = KD_ELEMENTWISE_ELU,
    [GGML_UNARY_OP_RELU] = KD_ELEMENTWISE_RELU,
    [GGML_UNARY_OP_SIGMOID] = KD_ELEMENTWISE_SIGMOID,
    [GGML_UNARY_OP_SILU] = KD_ELEMENTWISE_SWIGLU,
    [GGML_UNARY_OP_HARDSWISH] = KD_ELEMENTWISE_HARDSWISH,
    [GGML_UNARY_OP_HARDSIGMOID] = KD_ELEMENTWISE_HARDSIGMOID,
    [GGML_UNARY_OP_EXP] = KD_ELEMENTWISE_EXP,
    [GGML_UNARY_OP_EXPM1] = KD_ELEMENTWISE_EXPM1,
    [GGML_UNARY_OP_SOFTPLUS] = KD_ELEMENTWISE_SOFTPLUS,
    [GGML_UNARY_OP_FLOOR] = KD_ELEMENTWISE_FLOOR,
    [GGML_UNARY_OP_CEIL] = KD_ELEMENTWISE_CEIL,
    [GGML_UNARY_OP_ROUND] = KD_ELEMENTWISE_ROUND,
    [GGML_UNARY_OP_TRUNC] = KD_ELEMENTWISE_TRUNC,
};

bool lower_binary(gg_program *program, const struct ggml_tensor *node) {
    kd_tensor y = view_of(node), a = view_of(node->src[0]), b = view_of(node->src[1]);
    views_split_repeats(&b, &a, &y, GGML_MAX_DIMS);
    append_binary(program, op_for[node->op], y, a, b);
    return true;
}

/* Adds the bias of each row's expert. An id out of range adds nothing, as ggml's -1 does. */
bool lower_add_id(gg_program *program, const struct ggml_tensor *node) {
    int64_t experts = node->src[1]->ne[1];
    kd_tensor table = table_with_spare_rows(program, view_trailing(view_of(node->src[1]), 2), 0);
    kd_tensor slots = slots_of(program, view_trailing(view_of(node->src[2]), 2), experts);
    kd_tensor biases = rows_at(program, table, slots);
    append_binary(program, KD_ELEMENTWISE_ADD, view_of(node), view_of(node->src[0]), biases);
    return experts < MOST_SLOTS;
}

bool lower_scale(gg_program *program, const struct ggml_tensor *node) {
    append_affine(program, view_of(node), view_of(node->src[0]), ggml_get_op_params_f32(node, SCALE_FACTOR),
                  ggml_get_op_params_f32(node, SCALE_BIAS));
    return true;
}

bool lower_function(gg_program *program, const struct ggml_tensor *node) {
    kd_tensor y = view_of(node), x = view_of(node->src[0]);
    if (node->op == GGML_OP_SQR)
        append_binary(program, KD_ELEMENTWISE_MUL, y, x, x);
    else if (node->op == GGML_OP_CLAMP)
        append_clamp(program, y, x, ggml_get_op_params_f32(node, CLAMP_LOW),
                     ggml_get_op_params_f32(node, CLAMP_HIGH));
    else if (node->op == GGML_OP_LEAKY_RELU)
        append_unary(program, KD_ELEMENTWISE_RELU, y, x)->slope =
            ggml_get_op_params_f32(node, LEAKY_RELU_SLOPE);
    else
        append_unary(program, op_for[node->op], y, x);
    return true;
}

static bool append_gelu(gg_program *program, int32_t form, kd_tensor y, kd_tensor x, kd_tensor gate) {
    gg_gelu_step *step = &program_append(program, STEP_GELU)->gelu;
    step->y = y;
    step->x = x;
    step->gate = gate;
    step->form = form;
    return true;
}

/* beta * x, plus alpha_p * x^2 where x > 0, and elsewhere alpha_n * (expm1(min(x, eps)) - x). */
static bool lower_xielu(gg_program *program, const struct ggml_tensor *node) {
    kd_tensor x = view_of(node->src[0]);
    kd_tensor sum = program_temporary(program, KD_F32, &x), term = program_temporary(program, KD_F32, &x);
    append_clamp(program, sum, x, -INFINITY, fminf(ggml_get_op_params_f32(node, XIELU_EPS), 0));
    append_unary(program, KD_ELEMENTWISE_EXPM1, sum, sum);
    append_binary(program, KD_ELEMENTWISE_SUB, sum, sum, x);
    append_unary(program, KD_ELEMENTWISE_STEP, term, x);
    append_affine(program, term, term, -1, 1);
    append_binary(program, KD_ELEMENTWISE_MUL, sum, sum, term)->alpha =
        ggml_get_op_params_f32(node, XIELU_ALPHA_N);
    append_binary(program, KD_ELEMENTWISE_RELU, term, x, x)->alpha =
        ggml_get_op_params_f32(node, XIELU_ALPHA_P);
    append_binary(program, KD_ELEMENTWISE_ADD, sum, sum, term);
    append_affine(program, term, x, ggml_get_op_params_f32(node, XIELU_BETA), 0);
    append_binary(program, KD_ELEMENTWISE_ADD, view_of(node), sum, term);
    return true;
}

bool lower_unary(gg_program *program, const struct ggml_tensor *node) {
    kd_tensor y = view_of(node), x = view_of(node->src[0]), no_gate = {0};
    enum ggml_unary_op op = ggml_get_unary_op(node);
    switch (op) {
    case GGML_UNARY_OP_GELU: return append_gelu(program, KD_GELU_TANH, y, x, no_gate);
    case GGML_UNARY_OP_GELU_ERF: return append_gelu(program, KD_GELU_ERF, y, x, no_gate);
    case GGML_UNARY_OP_GELU_QUICK: return append_gelu(program, KD_GELU_QUICK, y, x, no_gate);
    case GGML_UNARY_OP_XIELU: return lower_xielu(program, node);
    case GGML_UNARY_OP_NEG: append_affine(program, y, x, -1, 0); return true;
    default:
        if ((unsigned)op >= GGML_UNARY_OP_COUNT || !op_for_unary[op])
            return false;
        append_unary(program, op_for_unary[op], y, x);
        return true;
    }
}

static bool lower_clamped_swiglu(gg_program *program, const struct ggml_tensor *node, kd_tensor x,
                                 kd_tensor gate) {
    bool of_gpt_oss = ggml_get_glu_op(node) == GGML_GLU_OP_SWIGLU_OAI;
    gg_elementwise_step *step = append_binary(program, KD_ELEMENTWISE_SWIGLU_CLAMP, view_of(node), x, gate);
    step->high = ggml_get_op_params_f32(node, GLU_LIMIT);
    step->low = -step->high;
    step->slope = of_gpt_oss ? ggml_get_op_params_f32(node, GLU_SLOPE) : 1;
    step->shift = of_gpt_oss ? 1 : 0;
    return step->slope != 0; /* which the plugin would take for 1 */
}

bool lower_glu(gg_program *program, const struct ggml_tensor *node) {
    kd_tensor y = view_of(node), x = view_of(node->src[0]), gate = view_of(node->src[1]);
    if (!node->src[1]) { /* each row holds both halves */
        int64_t half = node->ne[0], start = ggml_get_op_params_i32(node, GLU_SWAPPED) ? half : 0;
        gate = view_slice(x, LAST_AXIS, half - start, half);
        x = view_slice(x, LAST_AXIS, start, half);
    }
    switch (ggml_get_glu_op(node)) {
    case GGML_GLU_OP_SWIGLU: append_binary(program, KD_ELEMENTWISE_SWIGLU, y, x, gate); return true;
    case GGML_GLU_OP_REGLU: append_binary(program, KD_ELEMENTWISE_RELU, y, x, gate); return true;
    case GGML_GLU_OP_GEGLU: return append_gelu(program, KD_GELU_TANH, y, x, gate);
    case GGML_GLU_OP_GEGLU_ERF: return append_gelu(program, KD_GELU_ERF, y, x, gate);
    case GGML_GLU_OP_GEGLU_QUICK: return append_gelu(program, KD_GELU_QUICK, y, x, gate);
#if GGML_IS_AT_LEAST(0, 27)
    case GGML_GLU_OP_SWIGLU_CLAMP:
#endif
    case GGML_GLU_OP_SWIGLU_OAI: return lower_clamped_swiglu(program, node, x, gate);
    default: return false;
    }
}
