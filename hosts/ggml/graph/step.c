#include "graph/step.h"

#include "device.h"

int step_tensor_count(const gg_step *step) {
#define UP_TO(last) ((offsetof(gg_step, last) - offsetof(gg_step, tensors)) / sizeof(kd_tensor) + 1)
    switch ((enum gg_op)step->op) {
    case STEP_NORM: return UP_TO(norm.q_scale);
    case STEP_ELEMENTWISE: return UP_TO(elementwise.q_scale);
    case STEP_GELU: return UP_TO(gelu.gate);
    case STEP_SOFTMAX: return UP_TO(softmax.mask);
    case STEP_ROPE: return UP_TO(rope.divisors);
    case STEP_GATHER:
    case STEP_SCATTER: return UP_TO(indexed.indices);
    case STEP_QUANTIZE: return UP_TO(quantize.scale);
    case STEP_GATHER_QUANT: return UP_TO(gather_quant.weights.codebook);
    case STEP_GEMM_QUANT: return UP_TO(gemm_quant.weights.codebook);
    case STEP_GEMM_FLOAT: return UP_TO(gemm_float.b);
    case STEP_FALLBACK: break;
    }
    return 0;
#undef UP_TO
}

static const kd_tensor *optional(const kd_tensor *tensor) {
    return tensor->rank ? tensor : NULL;
}

#define CALL(op, ...) kd->op(context, &(kd_##op##_args){.size = sizeof(kd_##op##_args), __VA_ARGS__}, call)
#define TENSOR(op, field) .field = optional(&step->op.field)
#define POINTER(op, field) .field = (&step->op.field)
#define VALUE(op, field) .field = step->op.field
#define PLANE(op, plane) optional(&step->op.weights.planes[plane])
#define WEIGHTS(op)                                                                         \
    .codes = PLANE(op, KD_PLANE_CODES), .extra = PLANE(op, KD_PLANE_EXTRA),                 \
    .scales = PLANE(op, KD_PLANE_SCALES), .codebook = optional(&step->op.weights.codebook), \
    VALUE(op, format)

kd_status step_run(const gg_step *step, kd_context *context, const kd_call *call) {
    switch ((enum gg_op)step->op) {
    case STEP_NORM:
        return CALL(norm, TENSOR(norm, y), TENSOR(norm, x), TENSOR(norm, weight), TENSOR(norm, bias),
                    TENSOR(norm, q), TENSOR(norm, q_scale), VALUE(norm, eps), VALUE(norm, kind));
    case STEP_ELEMENTWISE:
        return CALL(elementwise, TENSOR(elementwise, y), TENSOR(elementwise, a), TENSOR(elementwise, b),
                    TENSOR(elementwise, q), TENSOR(elementwise, q_scale), POINTER(elementwise, alpha),
                    VALUE(elementwise, op));
    case STEP_GELU:
        return CALL(gelu, TENSOR(gelu, y), TENSOR(gelu, x), TENSOR(gelu, gate), VALUE(gelu, form));
    case STEP_SOFTMAX:
        return CALL(softmax, TENSOR(softmax, y), TENSOR(softmax, x), TENSOR(softmax, mask),
                    POINTER(softmax, scale));
    case STEP_ROPE:
        return CALL(rope, TENSOR(rope, y), TENSOR(rope, x), TENSOR(rope, positions), TENSOR(rope, divisors),
                    POINTER(rope, scale), POINTER(rope, alpha), VALUE(rope, base), VALUE(rope, yarn_mix),
                    VALUE(rope, yarn_low), VALUE(rope, yarn_high), VALUE(rope, dims), VALUE(rope, pairs));
    case STEP_GATHER: return CALL(gather, TENSOR(indexed, y), TENSOR(indexed, x), TENSOR(indexed, indices));
    case STEP_SCATTER: return CALL(scatter, TENSOR(indexed, y), TENSOR(indexed, x), TENSOR(indexed, indices));
    case STEP_QUANTIZE:
        return CALL(quantize, TENSOR(quantize, q), TENSOR(quantize, x), TENSOR(quantize, scale),
                    .per = KD_PER_32);
    case STEP_GATHER_QUANT:
        return CALL(gather_quant, TENSOR(gather_quant, y), TENSOR(gather_quant, indices),
                    WEIGHTS(gather_quant));
    case STEP_GEMM_QUANT:
        return CALL(gemm_quant, TENSOR(gemm_quant, c), TENSOR(gemm_quant, a), TENSOR(gemm_quant, a_scale),
                    TENSOR(gemm_quant, bias), TENSOR(gemm_quant, residual), WEIGHTS(gemm_quant),
                    VALUE(gemm_quant, act));
    case STEP_GEMM_FLOAT:
        return CALL(gemm_float, TENSOR(gemm_float, c), TENSOR(gemm_float, a), TENSOR(gemm_float, b));
    case STEP_FALLBACK: break;
    }
    return KD_UNSUPPORTED;
}
