#include "lower/products.h"

#include "formats.h"
#include "releases.h"
#include "views.h"

gg_weights weights_of(const gg_device *device, const struct ggml_tensor *tensor) {
    gg_weights weights = {0};
    for (enum kd_plane plane = 0; plane < KD_PLANES; plane++)
        weights.planes[plane] = view_of_plane(tensor, plane);
    int64_t codebook_bytes = format_of(tensor->type)->info.codebook_bytes;
    if (codebook_bytes)
        weights.codebook = kd_dense(device->codebooks[tensor->type], KD_U8, 1, &codebook_bytes);
    return weights;
}

bool stack_views(kd_tensor *first, kd_tensor second) {
    if (!first->rank)
        return !second.rank;
    intptr_t bytes = (intptr_t)second.data - (intptr_t)first->data;
    second.data = first->data;
    int bits = kd_dtype_bits(first->dtype);
    if (bytes <= 0 || !bits || !views_equal(first, &second))
        return false;
    first->shape[0] = 2;
    first->strides[0] = bytes * 8 / bits;
    return true;
}

bool append_quantize(gg_program *program, const struct ggml_tensor *product, kd_tensor *a,
                     kd_tensor *a_scale) {
    enum ggml_prec least_precision = ggml_prec_get_src(product, 1);
    if (least_precision != GGML_PREC_UNDEFINED && least_precision < GGML_PREC_Q8)
        return false;
    kd_tensor blocks = *a;
    blocks.shape[blocks.rank - 1] /= CODES_PER_SCALE;
    gg_quantize_step *quantize = &program_append(program, STEP_QUANTIZE)->quantize;
    quantize->x = *a;
    quantize->per = KD_PER_32;
    *a = quantize->q = program_temporary(program, KD_I8, a);
    *a_scale = quantize->scale = program_temporary(program, KD_F32, &blocks);
    return true;
}

/* Neighbouring matrices of x share one of the weights, as the heads of grouped attention do. */
static void split_groups(kd_tensor *y, kd_tensor *x, kd_tensor *planes, int plane_count) {
    for (int axis = 1; axis >= 0; axis--) {
        int64_t groups = planes->shape[axis];
        if (groups <= 1 || x->shape[axis] <= groups)
            continue;
        int64_t group = x->shape[axis] / groups;
        view_split(x, axis, group);
        view_split(y, axis, group);
        for (int plane = 0; plane < plane_count; plane++)
            if (planes[plane].rank)
                view_split(&planes[plane], axis, 1);
    }
}

static bool lower_float_product(gg_program *program, const struct ggml_tensor *node) {
    gg_step *step = program_append(program, STEP_GEMM_FLOAT);
    step->gemm_float.c = view_of(node);
    step->gemm_float.a = view_of(node->src[1]);
    step->gemm_float.b = view_of(node->src[0]);
    split_groups(&step->gemm_float.c, &step->gemm_float.a, &step->gemm_float.b, 1);
    return true;
}

static bool lower_quantized_product(gg_program *program, const struct ggml_tensor *node) {
    gg_gemm_quant_step product = {.c = view_of(node),
                                  .a = view_of(node->src[1]),
                                  .weights = weights_of(program->device, node->src[0]),
                                  .format = format_of(node->src[0]->type)->number,
                                  .precision = KD_PRECISION_BF16};
    split_groups(&product.c, &product.a, product.weights.planes, KD_PLANES);
    if (!append_quantize(program, node, &product.a, &product.a_scale))
        return false;
    program_append(program, STEP_GEMM_QUANT)->gemm_quant = product;
    return true;
}

bool lower_product(gg_program *program, const struct ggml_tensor *node) {
    return has_planes(node->src[0]) ? lower_quantized_product(program, node)
                                    : lower_float_product(program, node);
}
