#include "ops/rows.h"
#include "ops/softmax.h"

#include <float.h>

enum { Y, DX, DY };

static void row(const kd_case *c, double *const *in, int64_t count, kd_truth *dx) {
    const double *y = in[Y], *dy = in[DY];
    bool log_form = c->args.softmax_backward.algo == KD_SOFTMAX_LOG;
    double sum = 0, magnitude = 0;
    for (int64_t i = 0; i < count; i++) {
        double term = log_form ? dy[i] : y[i] * dy[i];
        sum += term;
        magnitude += fabs(term);
    }
    for (int64_t i = 0; i < count; i++) {
        double share = log_form ? exp(y[i]) : y[i];
        double value = log_form ? dy[i] - share * sum : share * (dy[i] - sum);
        double terms = fabs(log_form ? dy[i] : share * dy[i]) + fabs(share) * magnitude;
        double underflow = log_form ? (share < KD_NEGLIGIBLE ? KD_NEGLIGIBLE * magnitude : 0) + FLT_TRUE_MIN
                                    : fabs(share) * (double)count * FLT_TRUE_MIN;
        dx[i] = isfinite(value) ? kd_within(value, KD_TERM_ERROR * terms + underflow)
                                : (kd_truth){.rule = KD_NOT_FINITE};
    }
}

static void draw_forward_result(kd_case *c, kd_taste taste) {
    kd_lanes lanes = kd_lanes_along_axes(c, Y);
    double *y = KD_SCRATCH(c, double, lanes.length);
    for (int64_t lane = 0; lane < lanes.count; lane++) {
        kd_draw_values(c, y, lanes.length, taste);
        kd_log_softmax(y, lanes.length);
        for (int64_t i = 0; i < lanes.length && c->args.softmax_backward.algo != KD_SOFTMAX_LOG; i++)
            y[i] = exp(y[i]);
        kd_write(c, Y, &lanes, lane, y);
    }
}

static void draw(kd_case *c) {
    kd_shape shape = kd_draw_reduction(c);
    int32_t dtype = kd_draw_float_type(c);
    c->args.softmax_backward.algo = (int32_t)kd_below(c, 3);
    kd_output(c, DX, kd_draw_type_like(c, dtype), shape);
    kd_draw_input_for(c, Y, dtype, DX);
    kd_draw_input_for(c, DY, kd_draw_type_like(c, dtype), DX);
    draw_forward_result(c, (kd_taste){50, kd_one_in(c, 4)});
    kd_draw_tensor(c, DY, kd_lanes_along_axes(c, Y).axes, (kd_taste){1e20, kd_one_in(c, 8)});
    kd_draw_blend(c, DX);
}

static void fill(kd_case *c) {
    double mean = 1 / (double)kd_max(kd_lanes_along_axes(c, Y).length, 1);
    if (c->args.softmax_backward.algo == KD_SOFTMAX_LOG)
        kd_fill_uniform(c, Y, log(mean) - 1, log(mean));
    else
        kd_fill_uniform(c, Y, 0, 2 * mean);
    kd_fill_uniform(c, DY, -1, 1);
}

static void unread_output(kd_case *c, int variant) {
    kd_shape shape = kd_softmax_image_case(c, variant, &c->args.softmax_backward.algo);
    kd_input(c, Y, KD_F32, shape);
    kd_input(c, DY, KD_F32, shape);
    kd_output(c, DX, KD_F32, shape);
    fill(c);
}

static void in_place(kd_case *c, int variant) {
    c->tensor[variant ? DY : Y] = kd_output(c, DX, KD_F32, KD_SHAPE(2));
    kd_input(c, variant ? Y : DY, KD_F32, KD_SHAPE(2));
    kd_set(c, Y, KD_VALUES(0.25, 0.75));
    kd_set(c, DY, KD_VALUES(1, 3));
    kd_pin(c, DX, KD_VALUES(-0.375, 0.375));
}

const kd_op_spec kd_spec_softmax_backward = {
    .draw = draw,
    .fill = fill,
    .expect = kd_expect_rows,
    .row = row,
    .families = (const kd_family[]){{"unread_output", KD_SOFTMAX_IMAGE_CASES, unread_output},
                                    {"in_place", 2, in_place},
                                    {0}},
    .model_problems = (const char *const[]){"softmax_backward rows=1024 cols=4096 dtype=f16",
                                            "softmax_backward rows=16 cols=128256 algo=log", NULL},
};
