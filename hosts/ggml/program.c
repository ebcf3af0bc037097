#include "program.h"

#include <ggml-impl.h>

_Static_assert(sizeof(gg_step) == offsetof(gg_step, yarn_high) + sizeof(float), "padding would be compared");

bool programs_equal(const gg_program *a, const gg_program *b) {
    const void *a_bytes = a->steps, *b_bytes = b->steps;
    return a->count == b->count && !memcmp(a_bytes, b_bytes, (size_t)a->count * sizeof(gg_step));
}

static const kd_tensor *optional(const kd_tensor *tensor) {
    return tensor->rank ? tensor : NULL;
}

#define CALL(op, ...) kd->op(context, &(kd_##op##_args){.size = sizeof(kd_##op##_args), __VA_ARGS__}, call)

static kd_status step_run(const gg_step *step, kd_context *context, const kd_call *call) {
    const kd_tensor *x = &step->x, *out = &step->out, *other = optional(&step->other);
    const kd_tensor *q = optional(&step->q), *q_scale = optional(&step->q_scale);
    switch ((enum gg_op)step->op) {
    case STEP_NORM:
        return CALL(norm, .x = x, .y = out, .weight = other, .bias = optional(&step->bias), .q = q,
                    .q_scale = q_scale, .eps = step->eps, .kind = step->option);
    case STEP_ELEMENTWISE:
        return CALL(elementwise, .a = x, .b = other, .y = out, .q = q, .q_scale = q_scale,
                    .alpha = &step->alpha, .op = step->option);
    case STEP_GELU: return CALL(gelu, .x = x, .y = out, .gate = other, .form = step->option);
    case STEP_SOFTMAX: return CALL(softmax, .x = x, .y = out, .mask = other, .scale = &step->scale);
    case STEP_ROPE:
        return CALL(rope, .x = x, .y = out, .positions = other, .divisors = optional(&step->other_scale),
                    .scale = &step->scale, .alpha = &step->alpha, .base = step->base,
                    .yarn_mix = step->yarn_mix, .yarn_low = step->yarn_low, .yarn_high = step->yarn_high,
                    .dims = step->dims, .pairs = step->option);
    case STEP_GATHER: return CALL(gather, .x = x, .y = out, .indices = other);
    case STEP_SCATTER: return CALL(scatter, .x = x, .y = out, .indices = other);
    case STEP_QUANTIZE: return CALL(quantize, .x = x, .q = q, .scale = q_scale, .per = KD_PER_32);
    case STEP_GEMM_I8:
        return CALL(gemm_i8, .a = q, .a_scale = q_scale, .b = other, .b_scale = &step->other_scale, .c = out,
                    .bias = optional(&step->bias), .residual = optional(&step->residual),
                    .act = step->option);
    case STEP_GEMM_FLOAT: return CALL(gemm_float, .a = x, .b = other, .c = out);
    }
    return KD_UNSUPPORTED;
}

kd_status program_run(const gg_program *program, const gg_device *device, const kd_call *call) {
    for (int i = 0; i < program->count; i++) {
        kd_status status = step_run(&program->steps[i], device->context, call);
        if (!device_ok(device, status))
            return status;
    }
    return KD_OK;
}
