#include "graph/fusions.h"

#include "lower/lower.h"
#include "views.h"

#include <ggml-impl.h>

/* Amends a step to do a later node's work too, whose other source is `operand`, or says that it cannot. */
typedef bool absorb_fn(gg_step *step, const struct ggml_tensor *node, const kd_tensor *operand);

/* A chain: each node takes the f32 result of the one before it, once, and keeps its shape. */
static bool lower_chain(gg_program *program, const struct ggml_tensor *const *nodes, int count,
                        absorb_fn *absorb) {
    if (!lower(program, nodes[0]))
        return false;
    gg_step *step = &program->steps[program->count - 1];
    if (step->output.rank != GGML_MAX_DIMS)
        return false;
    step->output = view_of(nodes[count - 1]);
    for (int i = 1; i < count; i++) {
        const struct ggml_tensor *node = nodes[i], *before = nodes[i - 1];
        int side = node->src[1] == before;
        if (node->src[side] != before || before->type != GGML_TYPE_F32 || !ggml_are_same_shape(node, before))
            return false;
        for (int earlier = 0; earlier < i; earlier++)
            if (node->src[!side] == nodes[earlier])
                return false;
        kd_tensor operand = view_of(node->src[!side]);
        if (!absorb(step, node, &operand))
            return false;
    }
    return true;
}

static bool is_vector(const kd_tensor *operand, const gg_step *step) {
    int64_t length = operand->shape[LAST_AXIS];
    return length == step->output.shape[LAST_AXIS] && length == view_elements(operand);
}

static bool absorb_into_norm(gg_step *step, const struct ggml_tensor *node, const kd_tensor *operand) {
    *(node->op == GGML_OP_MUL ? &step->norm.weight : &step->norm.bias) = view_trailing(*operand, 1);
    return is_vector(operand, step);
}

static int32_t epilogue_activation(const struct ggml_tensor *node) {
    switch (ggml_get_unary_op(node)) {
    case GGML_UNARY_OP_SILU: return KD_ACT_SILU;
    case GGML_UNARY_OP_GELU: return KD_ACT_GELU_TANH;
    case GGML_UNARY_OP_GELU_ERF: return KD_ACT_GELU_ERF;
    default: return KD_ACT_NONE;
    }
}

/* The epilogue's order is bias, activation, residual. A single row may be either addend, but only a residual
 * may lie on the output. */
static bool absorb_into_epilogue(gg_step *step, const struct ggml_tensor *node, const kd_tensor *operand) {
    if (step->op != STEP_GEMM_QUANT || step->gemm_quant.residual.rank)
        return false;
    if (node->op == GGML_OP_UNARY) {
        step->gemm_quant.act = epilogue_activation(node);
        return step->gemm_quant.act != KD_ACT_NONE;
    }
    if (is_vector(operand, step) && !step->gemm_quant.bias.rank && step->gemm_quant.act == KD_ACT_NONE &&
        !views_overlap(operand, &step->output)) {
        step->gemm_quant.bias = view_trailing(*operand, 1);
        return true;
    }
    step->gemm_quant.residual = *operand;
    return view_elements(operand) == view_elements(&step->output);
}

static bool affine_norm(gg_program *program, const struct ggml_tensor *const *nodes, int count) {
    return lower_chain(program, nodes, count, absorb_into_norm);
}

static bool epilogue(gg_program *program, const struct ggml_tensor *const *nodes, int count) {
    return lower_chain(program, nodes, count, absorb_into_epilogue);
}

const gg_fusion fusions[] = {
    {"norm, weight, bias", {GGML_OP_NORM, GGML_OP_MUL, GGML_OP_ADD}, affine_norm},
    {"norm, weight", {GGML_OP_NORM, GGML_OP_MUL}, affine_norm},
    {"norm, bias", {GGML_OP_NORM, GGML_OP_ADD}, affine_norm},
    {"RMS norm, weight, bias", {GGML_OP_RMS_NORM, GGML_OP_MUL, GGML_OP_ADD}, affine_norm},
    {"RMS norm, weight", {GGML_OP_RMS_NORM, GGML_OP_MUL}, affine_norm},
    {"RMS norm, bias", {GGML_OP_RMS_NORM, GGML_OP_ADD}, affine_norm},
    {"product, bias, activation, residual",
     {GGML_OP_MUL_MAT, GGML_OP_ADD, GGML_OP_UNARY, GGML_OP_ADD},
     epilogue},
    {"product, bias, activation", {GGML_OP_MUL_MAT, GGML_OP_ADD, GGML_OP_UNARY}, epilogue},
    {"product, bias, residual", {GGML_OP_MUL_MAT, GGML_OP_ADD, GGML_OP_ADD}, epilogue},
    {"product, bias or residual", {GGML_OP_MUL_MAT, GGML_OP_ADD}, epilogue},
    {"product, activation, residual", {GGML_OP_MUL_MAT, GGML_OP_UNARY, GGML_OP_ADD}, epilogue},
    {"product, activation", {GGML_OP_MUL_MAT, GGML_OP_UNARY}, epilogue},
    {0},
};

int fusion_match(const gg_fusion *fusion, const struct ggml_cgraph *graph, const int *indices, int count) {
    int length = 0;
    for (; length < MOST_FUSED && fusion->ops[length] != GGML_OP_NONE; length++)
        if (length == count || graph->nodes[indices[length]]->op != fusion->ops[length])
            return 0;
    bool matches = graph->use_counts &&
                   ggml_can_fuse_subgraph_ext(graph, indices, length, fusion->ops, &indices[length - 1], 1);
    return matches ? length : 0;
}
