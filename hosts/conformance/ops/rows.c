#include "ops/rows.h"

#include <float.h>

enum { X, Y, OTHER, Q, Q_SCALE };

kd_shape kd_draw_rows(kd_case *c, int64_t step) {
    kd_shape shape = kd_draw_shape(c, step);
    return shape.rank ? shape : KD_SHAPE(step);
}

kd_shape kd_tiled_shape(kd_case *c, int variant) {
    static const int64_t sizes[KD_TILED_SHAPES][3] = {
        {3001, 3, 1}, {1200, 8, 1}, {301, 33, 1},  {150, 64, 1}, {17, 577, 1}, {1, 30001, 1},
        {90, 16, 7},  {2, 5, 2001}, {1, 100, 136}, {2, 300, 33}, {1, 9001, 3}, {1, 200, 301}};
    kd_shape shape = {3};
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t size = sizes[variant % KD_TILED_SHAPES][axis];
        shape.size[axis] = variant < KD_TILED_SHAPES ? size : kd_draw_length(c, 2 * size - 1);
    }
    c->axes = KD_AXIS(1);
    return shape;
}

void kd_input_per_column(kd_case *c, int slot, int32_t dtype, kd_shape shape) {
    uint32_t leading = KD_AXIS(shape.rank - 1) - 1;
    kd_input(c, slot, dtype, kd_collapsed(shape, leading))->hidden_axes = leading;
}

void kd_output_codes(kd_case *c, kd_shape shape) {
    kd_case setting = *c;
    c->arrangement = c->arrangement == KD_SHIFTED ? KD_SHIFTED : KD_PACKED;
    c->adventurous = c->may_reach_far = false;
    kd_output(c, Q, KD_I8, shape);
    shape.size[shape.rank - 1] /= KD_CODES_BLOCK;
    kd_output(c, Q_SCALE, KD_F32, shape);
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

void kd_expect_codes(kd_case *c, int q, int64_t row, const kd_truth *results, kd_truth *spare) {
    kd_lanes codes = kd_rows_of(c->tensor[q]->shape), scales = kd_rows_of(c->tensor[q + 1]->shape);
    for (int64_t block = 0; block < scales.length; block++)
        spare[block] = scale_of(results + block * KD_CODES_BLOCK);
    kd_expect(c, q + 1, &scales, row, spare);
    for (int64_t i = codes.length - 1; i >= 0; i--) /* backwards, so that a scale is replaced last */
        spare[i] = code_of(results[i], spare[i / KD_CODES_BLOCK]);
    kd_expect(c, q, &codes, row, spare);
}

static bool has_beta(const kd_op *op) {
    for (int i = 0; i < op->field_count; i++)
        if (op->fields[i].role & KD_BLEND && op->fields[i].kind == KD_FIELD_REAL)
            return true;
    return false;
}

void kd_expect_rows(kd_case *c) {
    kd_lanes rows = kd_lanes_along_axes(c, X);
    double *inputs[KD_SLOTS] = {0};
    for (int slot = 0; slot < c->op->field_count && c->op->fields[slot].kind == KD_FIELD_TENSOR; slot++)
        if (!(c->op->fields[slot].role & KD_OUTPUT))
            inputs[slot] = KD_SCRATCH(c, double, rows.length);
    kd_truth *results = KD_SCRATCH(c, kd_truth, 2 * rows.length);
    kd_sample sample = kd_sample_lanes(c, &rows);
    for (int64_t n = 0; n < sample.count; n++) {
        int64_t row = kd_sample_at(sample, n);
        for (int slot = 0; slot < KD_SLOTS; slot++)
            if (inputs[slot])
                kd_read_or(c, slot, &rows, row, inputs[slot], c->spec->absent[slot]);
        c->spec->row(c, inputs, rows.length, results);
        (has_beta(c->op) ? kd_expect_blended : kd_expect)(c, Y, &rows, row, results);
        if (c->tensor[Q] && c->tensor[Q]->output)
            kd_expect_codes(c, Q, row, results, results + rows.length);
    }
}

void kd_draw_elementwise(kd_case *c) {
    kd_shape shape = kd_draw_shape(c, 1);
    uint32_t last = kd_axes_or_last(0, shape.rank);
    int32_t dtype = kd_draw_float_type(c);
    for (const kd_field *field = c->op->fields; field < c->op->fields + c->op->field_count; field++)
        if (field->kind == KD_FIELD_WORD)
            KD_MEMBER(int32_t, &c->args, field) = (int32_t)kd_below(c, field->word_count);
    kd_output(c, Y, kd_draw_type_like(c, dtype), shape);
    kd_draw_input_for(c, X, dtype, Y);
    uint32_t role = c->op->field_count > OTHER ? c->op->fields[OTHER].role : 0;
    if (role & KD_IN_PLACE && (!(role & KD_OPTIONAL) || kd_one_in(c, 4)))
        kd_draw_input_for(c, OTHER, kd_draw_type_like(c, dtype), Y);
    else if (role & KD_BROADCASTS && (!(role & KD_OPTIONAL) || kd_one_in(c, 4)))
        kd_draw_broadcast(c, OTHER, kd_draw_type_like(c, dtype), shape);
    kd_draw_tensor(c, X, last, (kd_taste){FLT_MAX, kd_one_in(c, 3)});
    if (c->tensor[OTHER])
        kd_draw_tensor(c, OTHER, last, (kd_taste){1e8, kd_one_in(c, 8)});
    if (has_beta(c->op))
        kd_draw_blend(c, Y);
}
