#include "graph/fusions.h"

#include "graph/attention_inputs.h"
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
    gg_step *step = program_last(program);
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
        step->gemm_quant.bias = *operand;
        return true;
    }
    step->gemm_quant.residual = *operand;
    return view_elements(operand) == view_elements(&step->output);
}

bool fuse_affine_norm(gg_program *program, const struct ggml_tensor *const *nodes, int count) {
    return lower_chain(program, nodes, count, absorb_into_norm);
}

bool fuse_epilogue(gg_program *program, const struct ggml_tensor *const *nodes, int count) {
    return lower_chain(program, nodes, count, absorb_into_epilogue);
}

/* llama.cpp's order is Q and its rope, V, K and its rope, the writes to both caches, and the scores. */
#define BIASED GGML_OP_MUL_MAT, GGML_OP_ADD
#define NORMED GGML_OP_MUL_MAT, GGML_OP_RMS_NORM, GGML_OP_MUL
#define TO_SCORES GGML_OP_ROPE, GGML_OP_SET_ROWS, GGML_OP_SET_ROWS, GGML_OP_MUL_MAT

const gg_fusion fusions[] = {
    {"Q, K and V",
     {GGML_OP_MUL_MAT, GGML_OP_ROPE, GGML_OP_MUL_MAT, GGML_OP_MUL_MAT, TO_SCORES},
     attention_inputs},
    {"Q, K and V with biases", {BIASED, GGML_OP_ROPE, BIASED, BIASED, TO_SCORES}, attention_inputs},
    {"Q, K and V with norms", {NORMED, GGML_OP_ROPE, GGML_OP_MUL_MAT, NORMED, TO_SCORES}, attention_inputs},
    {"norm, weight, bias", {GGML_OP_NORM, GGML_OP_MUL, GGML_OP_ADD}, fuse_affine_norm},
    {"norm, weight", {GGML_OP_NORM, GGML_OP_MUL}, fuse_affine_norm},
    {"norm, bias", {GGML_OP_NORM, GGML_OP_ADD}, fuse_affine_norm},
    {"RMS norm, weight, bias", {GGML_OP_RMS_NORM, GGML_OP_MUL, GGML_OP_ADD}, fuse_affine_norm},
    {"RMS norm, weight", {GGML_OP_RMS_NORM, GGML_OP_MUL}, fuse_affine_norm},
    {"RMS norm, bias", {GGML_OP_RMS_NORM, GGML_OP_ADD}, fuse_affine_norm},
    {"product, bias, activation, residual",
     {GGML_OP_MUL_MAT, GGML_OP_ADD, GGML_OP_UNARY, GGML_OP_ADD},
     fuse_epilogue},
    {"product, bias, activation", {GGML_OP_MUL_MAT, GGML_OP_ADD, GGML_OP_UNARY}, fuse_epilogue},
    {"product, bias, residual", {GGML_OP_MUL_MAT, GGML_OP_ADD, GGML_OP_ADD}, fuse_epilogue},
    {"product, bias or residual", {GGML_OP_MUL_MAT, GGML_OP_ADD}, fuse_epilogue},
    {"product, activation, residual", {GGML_OP_MUL_MAT, GGML_OP_UNARY, GGML_OP_ADD}, fuse_epilogue},
    {"product, activation", {GGML_OP_MUL_MAT, GGML_OP_UNARY}, fuse_epilogue},
    {0},
};

/* Whether nothing else needs the nodes from `first` to before `last`, but for those that only view or write
 * rows of a tensor from elsewhere, such as a cache. */
static bool is_closed(const struct ggml_cgraph *graph, int first, int last) {
    enum { MOST_NODES = 4 * MOST_FUSED }; /* with their views; beyond that they stay apart */
    int indices[MOST_NODES], outputs[MOST_NODES], count = last - first + 1, output_count = 0;
    enum ggml_op ops[MOST_NODES];
    if (count > MOST_NODES || !graph->use_counts)
        return false;
    for (int i = 0; i < count; i++) {
        const struct ggml_tensor *node = graph->nodes[first + i];
        bool stays = ggml_op_is_empty(node->op) || node->op == GGML_OP_SET_ROWS;
        for (int earlier = 0; earlier < i; earlier++)
            stays &= node->view_src != graph->nodes[first + earlier];
        indices[i] = first + i;
        ops[i] = node->op;
        if (stays || first + i == last)
            outputs[output_count++] = first + i;
    }
    return ggml_can_fuse_subgraph_ext(graph, indices, count, ops, outputs, output_count);
}

int fusion_match(const gg_fusion *fusion, const struct ggml_cgraph *graph, const int *indices, int count) {
    int length = 0;
    for (; length < MOST_FUSED && fusion->ops[length] != GGML_OP_NONE; length++)
        if (length == count || graph->nodes[indices[length]]->op != fusion->ops[length])
            return 0;
    return is_closed(graph, indices[0], indices[length - 1]) ? length : 0;
}
