#include "ops/layer.h"

#include <float.h>

kd_shape kd_draw_lines(kd_case *c, int64_t step) {
    kd_shape shape = kd_draw_shape(c, step);
    return shape.rank ? shape : KD_SHAPE(step);
}

void kd_input_per_column(kd_case *c, int slot, int32_t dtype, kd_shape shape) {
    uint32_t leading = KD_AXIS(shape.rank - 1) - 1;
    kd_input(c, slot, dtype, kd_collapsed(shape, leading))->hidden_axes = leading;
}

void kd_output_codes(kd_case *c, int slot, kd_shape shape) {
    kd_case setting = *c;
    c->arrangement = c->arrangement == KD_SHIFTED ? KD_SHIFTED : KD_PACKED;
    c->adventurous = c->may_reach_far = false;
    kd_output(c, slot, KD_I8, shape);
    shape.size[shape.rank - 1] /= KD_CODES_BLOCK;
    kd_output(c, slot + 1, KD_F32, shape);
    c->arrangement = setting.arrangement;
    c->adventurous = setting.adventurous;
    c->may_reach_far = setting.may_reach_far;
}

static kd_truth scale_of(const kd_truth *block) {
    double peak = 0, slack = 0;
    bool finite = true;
    for (int i = 0; i < KD_CODES_BLOCK; i++) {
        if (block[i].rule == KD_UNPROMISED ||
            (isfinite(block[i].value) && fabs(block[i].value) + block[i].bound > FLT_MAX))
            return (kd_truth){.rule = KD_UNPROMISED};
        finite &= block[i].rule != KD_NOT_FINITE && isfinite(block[i].value);
        peak = fmax(peak, fabs(block[i].value));
        slack = fmax(slack, block[i].bound);
    }
    if (!finite)
        return (kd_truth){.rule = KD_NOT_FINITE};
    return kd_within(fmax(peak / 127, FLT_MIN), (slack + FLT_EPSILON * peak) / 127);
}

static kd_truth code_of(kd_truth result, kd_truth scale) {
    double least_scale = scale.value - scale.bound;
    if (scale.rule != KD_WITHIN || least_scale <= 0)
        return (kd_truth){.rule = KD_UNPROMISED};
    double code = result.value / scale.value;
    return kd_within(code,
                     (result.bound + fabs(code) * scale.bound) / least_scale + 2 * FLT_EPSILON * fabs(code));
}

void kd_expect_codes(kd_case *c, int slot, int64_t row, const kd_truth *results, kd_truth *spare) {
    if (!c->tensor[slot])
        return;
    kd_lanes codes = kd_rows_of(c->tensor[slot]->shape), scales = kd_rows_of(c->tensor[slot + 1]->shape);
    for (int64_t block = 0; block < scales.length; block++)
        spare[block] = scale_of(results + block * KD_CODES_BLOCK);
    kd_expect(c, slot + 1, &scales, row, spare);
    for (int64_t i = codes.length - 1; i >= 0; i--) /* backwards, so that a scale is replaced last */
        spare[i] = code_of(results[i], spare[i / KD_CODES_BLOCK]);
    kd_expect(c, slot, &codes, row, spare);
}
