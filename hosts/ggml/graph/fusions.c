#include "graph/fusions.h"

#include "graph/attention_inputs.h"
#include "graph/chains.h"
#include "graph/feed_forward.h"
#include "graph/recurrent_layers.h"
#include "graph/routing.h"

#include <ggml-impl.h>

#define MAYBE(op) (GGML_OP_##op | OP_MAY_LACK)
#define LATER(op) (GGML_OP_##op | OP_COMES_LATER)

const gg_fusion fusions[] = {
    {"routing",
     {MAYBE(ADD), MAYBE(SOFT_MAX), MAYBE(UNARY), MAYBE(ADD), GGML_OP_ARGSORT, GGML_OP_GET_ROWS,
      MAYBE(SOFT_MAX), MAYBE(SUM_ROWS), MAYBE(CLAMP), MAYBE(DIV), MAYBE(SCALE)},
     fuse_routing,
     .keeps_inputs = true},
    {"gated delta net",
     {GGML_OP_GET_ROWS, LATER(GATED_DELTA_NET), MAYBE(CPY)},
     .lower_span = fuse_recurrent_layer},
    {"convolution with its state",
     {GGML_OP_GET_ROWS, LATER(SSM_CONV), MAYBE(ADD), MAYBE(UNARY)},
     .lower_span = fuse_recurrent_layer},
    {"convolution, bias, SiLU",
     {GGML_OP_SSM_CONV, MAYBE(ADD), GGML_OP_UNARY},
     .lower_span = fuse_recurrent_layer},
    {"selective scan",
     {MAYBE(CONT), MAYBE(ADD), GGML_OP_SSM_SCAN, MAYBE(CPY)},
     .lower_span = fuse_recurrent_layer},
    {"gate and up", {GGML_OP_MUL_MAT, MAYBE(ADD), MAYBE(MUL_MAT), MAYBE(ADD), GGML_OP_GLU}, fuse_glu},
    {"experts' gate and up",
     {GGML_OP_MUL_MAT_ID, MAYBE(ADD_ID), MAYBE(MUL_MAT_ID), MAYBE(ADD_ID), GGML_OP_GLU},
     fuse_glu},
    {"experts' weighted sum",
     {GGML_OP_MUL_MAT_ID, MAYBE(ADD_ID), GGML_OP_MUL, GGML_OP_ADD | OP_MAY_REPEAT},
     fuse_mix,
     .keeps_inputs = true},
    {"Q, K and V", {LATER(FLASH_ATTN_EXT)}, fuse_attention_inputs},
    {"norm, weight, bias", {GGML_OP_NORM, GGML_OP_MUL, GGML_OP_ADD}, fuse_affine_norm},
    {"norm, weight", {GGML_OP_NORM, GGML_OP_MUL}, fuse_affine_norm},
    {"norm, bias", {GGML_OP_NORM, GGML_OP_ADD}, fuse_affine_norm},
    {"RMS norm, weight, bias", {GGML_OP_RMS_NORM, GGML_OP_MUL, GGML_OP_ADD}, fuse_affine_norm},
    {"RMS norm, weight", {GGML_OP_RMS_NORM, GGML_OP_MUL}, fuse_affine_norm},
    {"RMS norm, bias", {GGML_OP_RMS_NORM, GGML_OP_ADD}, fuse_affine_norm},
    {"function, gate", {GGML_OP_UNARY, GGML_OP_MUL}, fuse_gate},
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

/* Nodes that only view or write rows of a tensor from elsewhere, such as a cache, may be needed; so may the
 * one view that takes the top of a sort. */
bool only_last_escapes(const struct ggml_cgraph *graph, int first, int last) {
    int indices[MOST_WITH_VIEWS], outputs[MOST_WITH_VIEWS], count = last - first + 1, output_count = 0;
    enum ggml_op ops[MOST_WITH_VIEWS];
    if (count > MOST_WITH_VIEWS || !graph->use_counts)
        return false;
    for (int i = 0; i < count; i++) {
        const struct ggml_tensor *node = graph->nodes[first + i];
        bool stays = ggml_op_is_empty(node->op) || node->op == GGML_OP_SET_ROWS;
        for (int earlier = 0; earlier < i; earlier++)
            stays &=
                node->view_src != graph->nodes[first + earlier] ||
                (ops[earlier] == GGML_OP_ARGSORT && ggml_node_get_use_count(graph, first + earlier) == 1);
        indices[i] = first + i;
        ops[i] = node->op;
        if (stays || first + i == last)
            outputs[output_count++] = first + i;
    }
    return ggml_can_fuse_subgraph_ext(graph, indices, count, ops, outputs, output_count);
}

bool is_among(const struct ggml_tensor *tensor, const struct ggml_tensor *const *nodes, int count) {
    for (int i = 0; i < count; i++)
        if (nodes[i] == tensor || nodes[i] == tensor->view_src)
            return true;
    return false;
}

static enum ggml_op op_of(int entry) {
    return entry & ~(OP_MAY_LACK | OP_MAY_REPEAT | OP_COMES_LATER);
}

int fusion_match(const gg_fusion *fusion, const struct ggml_cgraph *graph, const int *indices, int count) {
    const int most = MIN(count, MOST_FUSED);
    int length = 0;
    for (const int *op = fusion->ops; op < fusion->ops + MOST_FUSED && *op != GGML_OP_NONE; op++) {
        const enum ggml_op wanted = op_of(*op);
        while (*op & OP_COMES_LATER && length < most && graph->nodes[indices[length]]->op != wanted)
            length++;
        const int start = length, end = *op & OP_MAY_REPEAT ? most : MIN(start + 1, most);
        while (length < end && graph->nodes[indices[length]]->op == wanted)
            length++;
        if (length == start && !(*op & OP_MAY_LACK))
            return 0;
    }
    return length;
}
