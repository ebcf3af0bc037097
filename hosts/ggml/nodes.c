#include "nodes.h"

#include "planes.h"
#include "views.h"

#include <ggml-impl.h>

typedef struct ggml_tensor node_t;

enum { LAST = GGML_MAX_DIMS - 1, MAX_K = 131071 };

/* Where ggml keeps each op's options in op_params. */
enum { MUL_MAT_PRECISION_OF_X = 3, GLU_SWAPPED = 1, SCALE_BIAS = 1, SOFT_MAX_ALIBI = 1 };
enum {
    ROPE_DIMS = 1,
    ROPE_MODE,
    ROPE_UNTRUNCATED,
    ROPE_TRAINED_CONTEXT,
    ROPE_BASE,
    ROPE_SCALE,
    ROPE_YARN_MIX,
    ROPE_MAGNITUDE,
    ROPE_BETA_FAST,
    ROPE_BETA_SLOW,
    ROPE_OFFSET = 15
};

/* Values of ggml_prec, which older versions lack: below 8 bits' rank, x may not be quantized. */
enum { PRECISION_ANY = 0, PRECISION_Q8 = 30 };

static int32_t int_at(const node_t *node, int index) {
    return ggml_get_op_params_i32(node, (uint32_t)index);
}

static float float_at(const node_t *node, int index) {
    return ggml_get_op_params_f32(node, (uint32_t)index);
}

static gg_step plain_step(const node_t *node, enum gg_op op, int32_t option) {
    return (gg_step){
        .out = view_of(node), .x = view_of(node->src[0]), .op = op, .option = option, .alpha = 1};
}

/* ggml broadcasts by repeating a shorter axis whole. Splitting that axis in two leaves lengths of 1. */
static void split_repeats(kd_tensor *repeated, kd_tensor *x, kd_tensor *out, int skipped_axes) {
    for (int axis = repeated->rank - 1; axis >= 0; axis--) {
        int64_t length = repeated->shape[axis];
        if (length == 1 || length == x->shape[axis] || axis >= x->rank - skipped_axes)
            continue;
        view_split(repeated, axis, length);
        view_split(x, axis, length);
        view_split(out, axis, length);
    }
}

static bool accepts_anything(const node_t *node) {
    (void)node;
    return true;
}

/* ---- Elementwise ---- */

static bool accepts_binary(const node_t *node) {
    return is_floating(node->src[1]);
}

static gg_step binary_step(const node_t *node) {
    gg_step step =
        plain_step(node, STEP_ELEMENTWISE, node->op == GGML_OP_ADD ? KD_ELEMENTWISE_ADD : KD_ELEMENTWISE_MUL);
    step.other = view_of(node->src[1]);
    split_repeats(&step.other, &step.x, &step.out, 0);
    return step;
}

static bool accepts_scale(const node_t *node) {
    return float_at(node, SCALE_BIAS) == 0;
}

static gg_step scale_step(const node_t *node) {
    gg_step step = plain_step(node, STEP_ELEMENTWISE, KD_ELEMENTWISE_COPY);
    step.alpha = float_at(node, 0);
    return step;
}

/* A copy may change the shape, so a side without gaps takes that of the other. */
static bool accepts_copy(const node_t *node) {
    return ggml_are_same_shape(node, node->src[0]) || ggml_is_contiguous(node) ||
           ggml_is_contiguous(node->src[0]);
}

static gg_step copy_step(const node_t *node) {
    gg_step step = plain_step(node, STEP_ELEMENTWISE, KD_ELEMENTWISE_COPY);
    if (ggml_is_contiguous(node))
        step.out = kd_dense(step.out.data, step.out.dtype, step.x.rank, step.x.shape);
    else if (!ggml_are_same_shape(node, node->src[0]))
        step.x = kd_dense(step.x.data, step.x.dtype, step.out.rank, step.out.shape);
    return step;
}

/* ---- Activations, plain and gated ---- */

typedef struct activation {
    enum ggml_unary_op plain;
    enum ggml_glu_op gated;
    enum gg_op op;
    int32_t option;
} activation;

static const activation *activation_of(const node_t *node) {
    static const activation known[] = {
        {GGML_UNARY_OP_SILU, GGML_GLU_OP_SWIGLU, STEP_ELEMENTWISE, KD_ELEMENTWISE_SWIGLU},
        {GGML_UNARY_OP_GELU, GGML_GLU_OP_GEGLU, STEP_GELU, KD_GELU_TANH},
        {GGML_UNARY_OP_GELU_ERF, GGML_GLU_OP_GEGLU_ERF, STEP_GELU, KD_GELU_ERF},
        {GGML_UNARY_OP_GELU_QUICK, GGML_GLU_OP_GEGLU_QUICK, STEP_GELU, KD_GELU_QUICK},
    };
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (node->op == GGML_OP_GLU ? ggml_get_glu_op(node) == known[i].gated
                                    : ggml_get_unary_op(node) == known[i].plain)
            return &known[i];
    return NULL;
}

static bool accepts_activation(const node_t *node) {
    return activation_of(node) && (!node->src[1] || is_floating(node->src[1]));
}

static gg_step activation_step(const node_t *node) {
    const activation *known = activation_of(node);
    gg_step step = plain_step(node, known->op, known->option);
    step.other = view_of(node->src[1]);
    if (node->op == GGML_OP_GLU && !node->src[1]) { /* each row holds both halves */
        step.x.shape[LAST] = node->ne[0];
        step.other = step.x;
        kd_tensor *second = int_at(node, GLU_SWAPPED) ? &step.x : &step.other;
        second->data = (char *)second->data + node->ne[0] * node->src[0]->nb[0];
    }
    return step;
}

/* ---- Rows ---- */

static gg_step norm_step(const node_t *node) {
    gg_step step = plain_step(node, STEP_NORM, node->op == GGML_OP_NORM ? KD_NORM_LAYER : KD_NORM_RMS);
    step.eps = float_at(node, 0);
    return step;
}

static bool accepts_softmax(const node_t *node) {
    const node_t *mask = node->src[1], *sinks = node->src[2];
    return (!mask || is_floating(mask)) && !sinks && float_at(node, SOFT_MAX_ALIBI) == 0;
}

static gg_step softmax_step(const node_t *node) {
    gg_step step = plain_step(node, STEP_SOFTMAX, 0);
    step.scale = float_at(node, 0);
    if (node->src[1]) {
        step.other = view_of(node->src[1]);
        step.other.shape[LAST - 1] = node->ne[1]; /* the mask may have spare rows */
        split_repeats(&step.other, &step.x, &step.out, 0);
    }
    return step;
}

static bool accepts_rope(const node_t *node) {
    int32_t mode = int_at(node, ROPE_MODE);
    return (mode == GGML_ROPE_TYPE_NORMAL || mode == GGML_ROPE_TYPE_NEOX) && int_at(node, ROPE_DIMS) > 0 &&
           !int_at(node, ROPE_OFFSET);
}

/* The pair that turns `turns` times within the context that the model was trained on. */
static float pair_that_turns(const node_t *node, float turns) {
    float radians = turns * 2 * (float)M_PI;
    return (float)int_at(node, ROPE_DIMS) * logf((float)int_at(node, ROPE_TRAINED_CONTEXT) / radians) /
           (2 * logf(float_at(node, ROPE_BASE)));
}

static void add_yarn(gg_step *step, const node_t *node) {
    float low = pair_that_turns(node, float_at(node, ROPE_BETA_FAST));
    float high = pair_that_turns(node, float_at(node, ROPE_BETA_SLOW));
    bool whole = !int_at(node, ROPE_UNTRUNCATED);
    float last = (float)step->dims - 1;
    /* Unset options give infinite bounds. Any beyond the pairs mean the same, and the op takes finite
     * ones. */
    step->yarn_low = fminf(fmaxf(0, whole ? floorf(low) : low), last);
    step->yarn_high = fmaxf(fminf(last, whole ? ceilf(high) : high), 0);
    step->yarn_mix = float_at(node, ROPE_YARN_MIX);
    step->alpha *= 1 + 0.1f * logf(1 / step->scale);
}

static gg_step rope_step(const node_t *node) {
    bool halves = int_at(node, ROPE_MODE) == GGML_ROPE_TYPE_NEOX;
    gg_step step = plain_step(node, STEP_ROPE, halves ? KD_ROPE_HALVES : KD_ROPE_ADJACENT);
    step.dims = int_at(node, ROPE_DIMS);
    step.base = float_at(node, ROPE_BASE);
    step.scale = float_at(node, ROPE_SCALE);
    step.alpha = float_at(node, ROPE_MAGNITUDE);
    if (float_at(node, ROPE_YARN_MIX) != 0)
        add_yarn(&step, node);
    step.other = view_trailing(view_of(node->src[1]), 1);
    view_split(&step.other, 0, 1); /* one position for all of a token's heads */
    if (node->src[2]) {
        step.other_scale = view_trailing(view_of(node->src[2]), 1);
        step.other_scale.shape[0] = step.dims / 2;
    }
    return step;
}

static gg_step indexed_step(const node_t *node) {
    gg_step step = plain_step(node, node->op == GGML_OP_GET_ROWS ? STEP_GATHER : STEP_SCATTER, 0);
    step.other = view_trailing(view_of(node->src[1]), GGML_MAX_DIMS - 1);
    split_repeats(&step.other, &step.x, &step.out, 2);
    return step;
}

/* ---- Products ---- */

static bool accepts_product(const node_t *node) {
    const node_t *weights = node->src[0];
    if (!is_floating(node->src[1]))
        return false;
    if (!has_planes(weights))
        return is_floating(weights);
    int32_t precision = int_at(node, MUL_MAT_PRECISION_OF_X);
    return weights->nb[0] == ggml_type_size(weights->type) && weights->ne[0] > 0 && weights->ne[0] <= MAX_K &&
           (!weights->view_src || weights->view_src->type == weights->type) &&
           (precision == PRECISION_ANY || precision >= PRECISION_Q8);
}

static gg_step product_step(const node_t *node) {
    const node_t *weights = node->src[0];
    gg_step step = {.out = view_of(node), .x = view_of(node->src[1])};
    step.op = has_planes(weights) ? STEP_GEMM_I8 : STEP_GEMM_FLOAT;
    step.other = has_planes(weights) ? view_of_codes(weights) : view_of(weights);
    if (has_planes(weights))
        step.other_scale = view_of_scales(weights);

    /* Neighbouring matrices of x share one of the weights, as the heads of grouped attention do. */
    for (int axis = 1; axis >= 0; axis--) {
        int64_t sharing = step.x.shape[axis] / step.other.shape[axis];
        if (sharing == 1 || step.other.shape[axis] == 1)
            continue;
        view_split(&step.x, axis, sharing);
        view_split(&step.out, axis, sharing);
        view_split(&step.other, axis, 1);
        if (has_planes(weights))
            view_split(&step.other_scale, axis, 1);
    }
    return step;
}

/* ---- The table ---- */

static const struct {
    bool (*accepts)(const node_t *node);
    gg_step (*step)(const node_t *node);
} ops[GGML_OP_COUNT] = {
    [GGML_OP_ADD] = {accepts_binary, binary_step},
    [GGML_OP_MUL] = {accepts_binary, binary_step},
    [GGML_OP_SCALE] = {accepts_scale, scale_step},
    [GGML_OP_CPY] = {accepts_copy, copy_step},
    [GGML_OP_DUP] = {accepts_copy, copy_step},
    [GGML_OP_CONT] = {accepts_copy, copy_step},
    [GGML_OP_UNARY] = {accepts_activation, activation_step},
    [GGML_OP_GLU] = {accepts_activation, activation_step},
    [GGML_OP_NORM] = {accepts_anything, norm_step},
    [GGML_OP_RMS_NORM] = {accepts_anything, norm_step},
    [GGML_OP_SOFT_MAX] = {accepts_softmax, softmax_step},
    [GGML_OP_ROPE] = {accepts_rope, rope_step},
    [GGML_OP_GET_ROWS] = {accepts_anything, indexed_step},
    [GGML_OP_SET_ROWS] = {accepts_anything, indexed_step},
    [GGML_OP_MUL_MAT] = {accepts_product, product_step},
};

bool node_is_supported(const node_t *node) {
    if (ggml_op_is_empty(node->op))
        return true;
    if ((unsigned)node->op >= GGML_OP_COUNT || !ops[node->op].accepts || !is_floating(node))
        return false;
    return (node->op == GGML_OP_MUL_MAT || is_floating(node->src[0])) && ops[node->op].accepts(node);
}

bool node_computes(const node_t *node) {
    bool has_no_rows = node->op == GGML_OP_SET_ROWS && ggml_is_empty(node->src[0]);
    return node->flags & GGML_TENSOR_FLAG_COMPUTE && !ggml_op_is_empty(node->op) && !ggml_is_empty(node) &&
           !has_no_rows;
}

gg_step step_of(const node_t *node) {
    return ops[node->op].step(node);
}
