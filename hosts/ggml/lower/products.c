#include "formats.h"
#include "lower/families.h"
#include "views.h"

typedef struct product {
    kd_tensor y, x, weights;
    kd_tensor scales; /* absent for floating weights */
} product;

/* Neighbouring matrices of x share one of the weights, as the heads of grouped attention do. */
static void split_groups(product *views) {
    for (int axis = 1; axis >= 0; axis--) {
        int64_t groups = views->weights.shape[axis];
        if (groups <= 1 || views->x.shape[axis] <= groups)
            continue;
        int64_t group = views->x.shape[axis] / groups;
        view_split(&views->x, axis, group);
        view_split(&views->y, axis, group);
        view_split(&views->weights, axis, 1);
        if (views->scales.rank)
            view_split(&views->scales, axis, 1);
    }
}

static bool lower_float_product(gg_program *program, const struct ggml_tensor *node) {
    product views = {view_of(node), view_of(node->src[1]), view_of(node->src[0])};
    split_groups(&views);
    gg_step *step = program_append(program, STEP_GEMM_FLOAT);
    step->gemm_float.c = views.y;
    step->gemm_float.a = views.x;
    step->gemm_float.b = views.weights;
    return true;
}

static bool lower_quantized_product(gg_program *program, const struct ggml_tensor *node) {
    const struct ggml_tensor *weights = node->src[0];
    enum ggml_prec least_precision = ggml_prec_get_src(node, 1);
    if (least_precision != GGML_PREC_UNDEFINED && least_precision < GGML_PREC_Q8) /* x may not be quantized */
        return false;
    if (weights->nb[0] != ggml_type_size(weights->type) ||
        (weights->view_src && weights->view_src->type != weights->type))
        return false;
    product views = {view_of(node), view_of(node->src[1]), view_of_codes(weights), view_of_scales(weights)};
    split_groups(&views);
    kd_tensor blocks = views.x;
    blocks.shape[blocks.rank - 1] /= BLOCK_CODES;
    kd_tensor codes = program_temporary(program, KD_I8, &views.x),
              scales = program_temporary(program, KD_F32, &blocks);

    gg_step *step = program_append(program, STEP_QUANTIZE);
    step->quantize.q = codes;
    step->quantize.x = views.x;
    step->quantize.scale = scales;

    step = program_append(program, STEP_GEMM_I8);
    step->gemm_i8.c = views.y;
    step->gemm_i8.a = codes;
    step->gemm_i8.a_scale = scales;
    step->gemm_i8.b = views.weights;
    step->gemm_i8.b_scale = views.scales;
    return true;
}

bool lower_product(gg_program *program, const struct ggml_tensor *node) {
    return has_planes(node->src[0]) ? lower_quantized_product(program, node)
                                    : lower_float_product(program, node);
}
