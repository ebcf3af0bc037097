#include "translate.h"

#include "nodes.h"
#include "planes.h"
#include "views.h"

#include <ggml-impl.h>

enum { SCRATCH_ALIGNMENT = 256, MOST_PAIRED_ROWS = 4 };

typedef struct translator {
    gg_program program;
    size_t capacity;
    char *scratch;
    kd_tensor quantized; /* the activations whose codes the scratch memory holds, if any */
    /* The result of the last step, if exactly one node reads it. */
    const struct ggml_tensor *intermediate;
} translator;

static gg_step *last_step(translator *state) {
    return state->program.count ? &state->program.steps[state->program.count - 1] : NULL;
}

static void append(translator *state, const gg_step *step) {
    GGML_ASSERT(state->program.steps && (size_t)state->program.count < state->capacity);
    state->program.steps[state->program.count++] = *step;
}

/* ---- Quantized activations ---- */

static size_t code_bytes_for(int64_t elements) {
    return GGML_PAD((size_t)elements, SCRATCH_ALIGNMENT);
}

size_t scratch_bytes_for(const struct ggml_cgraph *graph) {
    size_t most = 0;
    for (int i = 0; i < graph->n_nodes; i++) {
        const struct ggml_tensor *node = graph->nodes[i];
        if (node->op != GGML_OP_MUL_MAT || !has_planes(node->src[0]))
            continue;
        int64_t elements = ggml_nelements(node->src[1]);
        most = MAX(most, code_bytes_for(elements) + (size_t)elements / BLOCK_CODES * sizeof(float));
    }
    return most;
}

static void place_codes(gg_step *step, kd_tensor of, char *scratch) {
    size_t code_bytes = code_bytes_for(view_elements(&of));
    step->q = kd_dense(scratch, KD_I8, of.rank, of.shape);
    of = view_per_block(of);
    step->q_scale = kd_dense(scratch + code_bytes, KD_F32, of.rank, of.shape);
}

/* The codes come from the fp32 result, so they are those of the output only if that is f32. */
static bool can_also_quantize(const gg_step *step, const kd_tensor *x) {
    const kd_tensor *out = &step->out;
    return (step->op == STEP_NORM || step->op == STEP_ELEMENTWISE) && out->data == x->data &&
           out->dtype == KD_F32 && x->dtype == KD_F32 && view_is_dense(out) && view_is_dense(x) &&
           view_elements(out) == view_elements(x) && out->shape[out->rank - 1] % BLOCK_CODES == 0;
}

/* Products of the same activations share their codes, which come from the step that made them if it can. */
static void supply_codes(translator *state, gg_step *product) {
    kd_tensor x = product->x;
    product->x = (kd_tensor){0};
    place_codes(product, x, state->scratch);
    if (views_equal(&x, &state->quantized))
        return;
    state->quantized = x;
    gg_step *last = last_step(state);
    if (last && can_also_quantize(last, &x))
        place_codes(last, last->out, state->scratch);
    else
        append(state, &(gg_step){.op = STEP_QUANTIZE, .x = x, .q = product->q, .q_scale = product->q_scale});
}

/* ---- Fusion: each of these amends a step to do the next node's work too, or says that it cannot ---- */

static bool is_vector(const kd_tensor *view, const kd_tensor *out) {
    int64_t length = view->shape[view->rank - 1];
    return length == out->shape[out->rank - 1] && length == view_elements(view);
}

static bool fuse_into_norm(gg_step *norm, const struct ggml_tensor *node, const kd_tensor *operand) {
    if (!operand->rank || !is_vector(operand, &norm->out) || norm->bias.rank)
        return false;
    if (node->op == GGML_OP_MUL && !norm->other.rank)
        norm->other = view_trailing(*operand, 1);
    else if (node->op == GGML_OP_ADD)
        norm->bias = view_trailing(*operand, 1);
    else
        return false;
    return true;
}

static int32_t epilogue_activation(const struct ggml_tensor *node) {
    switch (ggml_get_unary_op(node)) {
    case GGML_UNARY_OP_SILU: return KD_ACT_SILU;
    case GGML_UNARY_OP_GELU: return KD_ACT_GELU_TANH;
    case GGML_UNARY_OP_GELU_ERF: return KD_ACT_GELU_ERF;
    default: return KD_ACT_NONE;
    }
}

/* The epilogue's order is bias, activation, residual. */
static bool fuse_into_product(gg_step *product, const struct ggml_tensor *node, const kd_tensor *operand) {
    if (product->residual.rank)
        return false;
    if (node->op == GGML_OP_UNARY && product->option == KD_ACT_NONE) {
        product->option = epilogue_activation(node);
        return product->option != KD_ACT_NONE;
    }
    if (node->op != GGML_OP_ADD)
        return false;
    if (is_vector(operand, &product->out) && !product->bias.rank && product->option == KD_ACT_NONE &&
        !views_overlap(operand, &product->out))
        product->bias = view_trailing(*operand, 1);
    else if (view_elements(operand) == view_elements(&product->out))
        product->residual = *operand;
    else
        return false;
    return true;
}

/* ggml planned its memory for separate nodes, so the new output may lie on an input that it took for dead. */
static bool output_is_safe(const gg_step *step) {
    const kd_tensor *out = &step->out;
    return (!views_overlap(out, &step->x) || views_equal(out, &step->x)) &&
           (!views_overlap(out, &step->residual) || views_equal(out, &step->residual)) &&
           !views_overlap(out, &step->other) && !views_overlap(out, &step->other_scale) &&
           !views_overlap(out, &step->bias);
}

static bool fuse(translator *state, const struct ggml_tensor *node) {
    const struct ggml_tensor *result = state->intermediate;
    if (!result || (node->src[0] != result && node->src[1] != result) || !ggml_are_same_shape(node, result) ||
        result->type != GGML_TYPE_F32)
        return false;
    gg_step fused = *last_step(state);
    if (fused.out.rank != GGML_MAX_DIMS || view_elements(&fused.out) != ggml_nelements(result))
        return false;
    fused.out = view_of(node);
    kd_tensor operand = view_of(node->src[node->src[0] == result]);
    bool amended = (fused.op == STEP_NORM && fuse_into_norm(&fused, node, &operand)) ||
                   (fused.op == STEP_GEMM_I8 && fuse_into_product(&fused, node, &operand));
    if (!amended || !output_is_safe(&fused))
        return false;
    *last_step(state) = fused;
    return true;
}

/* ---- Pairs: in decode, two products of the same activations are one call with a batch of 2 ---- */

static bool is_plain_product(const gg_step *step) {
    return step->op == STEP_GEMM_I8 && step->out.shape[0] == 1 && !step->bias.rank && !step->residual.rank &&
           step->option == KD_ACT_NONE;
}

/* Strides cannot be negative, so `second` must lie later in memory. */
static bool stack(kd_tensor *first, kd_tensor second) {
    intptr_t bytes = (intptr_t)second.data - (intptr_t)first->data;
    second.data = first->data;
    int bits = kd_dtype_bits(first->dtype);
    if (bytes <= 0 || !bits || !views_equal(first, &second))
        return false;
    first->shape[0] = 2;
    first->strides[0] = bytes * 8 / bits;
    return true;
}

static bool pair_with_last(translator *state, const gg_step *product) {
    gg_step *last = last_step(state);
    if (!is_plain_product(last) || !is_plain_product(product) || !views_equal(&last->q, &product->q) ||
        product->q.shape[product->q.rank - 2] > MOST_PAIRED_ROWS || views_overlap(&last->out, &product->out))
        return false;
    bool in_order = (uintptr_t)last->out.data < (uintptr_t)product->out.data;
    gg_step pair = in_order ? *last : *product;
    const gg_step *second = in_order ? product : last;
    if (!stack(&pair.out, second->out) || !stack(&pair.other, second->other) ||
        !stack(&pair.other_scale, second->other_scale))
        return false;
    *last = pair;
    return true;
}

/* ---- The graph ---- */

static void add_node(translator *state, const struct ggml_tensor *node) {
    if (!fuse(state, node)) {
        gg_step step = step_of(node);
        if (step.op == STEP_GEMM_I8)
            supply_codes(state, &step);
        if (step.op != STEP_GEMM_I8 || !pair_with_last(state, &step))
            append(state, &step);
    }
    if (views_overlap(&last_step(state)->out, &state->quantized))
        state->quantized = (kd_tensor){0};
}

bool translate(const struct ggml_cgraph *graph, void *scratch, gg_program *program) {
    size_t most_steps = 1;
    for (int i = 0; i < graph->n_nodes; i++) {
        const struct ggml_tensor *node = graph->nodes[i];
        if (!node_computes(node))
            continue;
        if (!node_is_supported(node)) { /* an RPC client sends every node without asking */
            GGML_LOG_ERROR("kerndial: cannot compute %s, a %s of %s\n", node->name, ggml_op_desc(node),
                           ggml_type_name((node->src[0] ? node->src[0] : node)->type));
            return false;
        }
        most_steps += node->op == GGML_OP_MUL_MAT ? 2 : 1;
    }

    translator state = {
        .program.steps = malloc(most_steps * sizeof(gg_step)), .capacity = most_steps, .scratch = scratch};
    if (!state.program.steps) {
        GGML_LOG_ERROR("kerndial: out of host memory\n");
        return false;
    }
    for (int i = 0; i < graph->n_nodes; i++) {
        if (!node_computes(graph->nodes[i]))
            continue;
        add_node(&state, graph->nodes[i]);
        state.intermediate = graph->use_counts && ggml_node_has_n_uses(graph, i, 1) ? graph->nodes[i] : NULL;
    }
    *program = state.program;
    return true;
}
