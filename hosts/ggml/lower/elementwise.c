#include "lower/families.h"
#include "views.h"

#include <ggml-impl.h>

/* Where ggml keeps each op's options in op_params. */
enum { SCALE_FACTOR = 0, SCALE_BIAS = 1, FILL_VALUE = 0, GLU_SWAPPED = 1 };

static gg_step *append_elementwise(gg_program *program, int32_t op, kd_tensor y, kd_tensor a, kd_tensor b) {
    gg_step *step = program_append(program, STEP_ELEMENTWISE);
    step->elementwise.y = y;
    step->elementwise.a = a;
    step->elementwise.b = b;
    step->elementwise.alpha = 1;
    step->elementwise.op = op;
    return step;
}

static void append_copy(gg_program *program, kd_tensor y, kd_tensor x, float factor) {
    append_elementwise(program, KD_ELEMENTWISE_COPY, y, x, (kd_tensor){0})->elementwise.alpha = factor;
}

bool lower_binary(gg_program *program, const struct ggml_tensor *node) {
    kd_tensor y = view_of(node), a = view_of(node->src[0]), b = view_of(node->src[1]);
    views_split_repeats(&b, &a, &y, GGML_MAX_DIMS);
    append_elementwise(program, node->op == GGML_OP_ADD ? KD_ELEMENTWISE_ADD : KD_ELEMENTWISE_MUL, y, a, b);
    return true;
}

bool lower_scale(gg_program *program, const struct ggml_tensor *node) {
    if (ggml_get_op_params_f32(node, SCALE_BIAS) != 0)
        return false;
    append_copy(program, view_of(node), view_of(node->src[0]), ggml_get_op_params_f32(node, SCALE_FACTOR));
    return true;
}

/* The value times a one that strides of 0 repeat. */
bool lower_fill(gg_program *program, const struct ggml_tensor *node) {
    kd_tensor y = view_of(node), ones = {program->device->one, KD_F32, y.rank};
    memcpy(ones.shape, y.shape, sizeof y.shape);
    append_copy(program, y, ones, ggml_get_op_params_f32(node, FILL_VALUE));
    return true;
}

static kd_tensor reshaped(kd_tensor dense, const kd_tensor *shape) {
    return kd_dense(dense.data, dense.dtype, shape->rank, shape->shape);
}

/* A copy may change the shape, so a side without gaps takes that of the other. */
bool lower_copy(gg_program *program, const struct ggml_tensor *node) {
    kd_tensor y = view_of(node), x = view_of(node->src[0]);
    if (view_is_dense(&y)) {
        y = reshaped(y, &x);
    } else if (!ggml_are_same_shape(node, node->src[0])) {
        if (!view_is_dense(&x)) {
            kd_tensor packed = program_temporary(program, x.dtype, &x);
            append_copy(program, packed, x, 1);
            x = packed;
        }
        x = reshaped(x, &y);
    }
    append_copy(program, y, x, 1);
    return true;
}

/* ---- Activations, plain and gated ---- */

typedef struct activation {
    enum ggml_unary_op plain;
    enum ggml_glu_op gated;
    enum gg_op op;
    int32_t variant; /* elementwise's op, or GELU's form */
} activation;

static const activation *activation_of(const struct ggml_tensor *node) {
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

bool lower_activation(gg_program *program, const struct ggml_tensor *node) {
    const activation *known = activation_of(node);
    if (!known)
        return false;
    kd_tensor y = view_of(node), x = view_of(node->src[0]), gate = view_of(node->src[1]);
    if (node->op == GGML_OP_GLU && !node->src[1]) { /* each row holds both halves */
        x.shape[LAST_AXIS] = node->ne[0];
        gate = x;
        kd_tensor *second = ggml_get_op_params_i32(node, GLU_SWAPPED) ? &x : &gate;
        if (second->data)
            second->data = (char *)second->data + node->ne[0] * node->src[0]->nb[0];
    }
    if (known->op == STEP_ELEMENTWISE) {
        append_elementwise(program, known->variant, y, x, gate);
        return true;
    }
    gg_step *step = program_append(program, STEP_GELU);
    step->gelu.y = y;
    step->gelu.x = x;
    step->gelu.gate = gate;
    step->gelu.form = known->variant;
    return true;
}
