#include "draw.h"
#include "expect.h"
#include "ops/softmax.h"
#include "problem.h"

#include <float.h>

enum { Y, DY, DX };
enum { ALGO };

static kd_status call(const kd_api *api, kd_context *context, const kd_case *c, const kd_tensor *const *views,
                      const kd_call *how) {
    kd_softmax_backward_args args = {.size = sizeof args,
                                     .y = views[Y],
                                     .dy = views[DY],
                                     .dx = views[DX],
                                     .alpha = kd_unless_one(&c->alpha),
                                     .beta = c->beta,
                                     .axes = c->axes,
                                     .algo = c->option[ALGO]};
    return api->softmax_backward(context, &args, how);
}

static kd_lanes lanes_of(const kd_case *c) {
    return kd_lanes_of(c->tensor[Y]->shape, kd_axes_or_last(c->axes, c->tensor[Y]->shape.rank));
}

static void differentiate(const double *y, const double *dy, int64_t count, bool log_form, kd_truth *dx) {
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

static void expect(kd_case *c) {
    kd_lanes lanes = lanes_of(c);
    double *y = KD_SCRATCH(c, double, lanes.length), *dy = KD_SCRATCH(c, double, lanes.length);
    kd_truth *truths = KD_SCRATCH(c, kd_truth, lanes.length);
    kd_sample sample = kd_sample_lanes(c, &lanes);
    for (int64_t n = 0; n < sample.count; n++) {
        int64_t lane = kd_sample_at(sample, n);
        kd_read(c, Y, &lanes, lane, y);
        kd_read(c, DY, &lanes, lane, dy);
        differentiate(y, dy, lanes.length, c->option[ALGO] == KD_SOFTMAX_LOG, truths);
        kd_expect_blended(c, DX, &lanes, lane, truths);
    }
}

static void draw_forward_result(kd_case *c, kd_taste taste) {
    kd_lanes lanes = lanes_of(c);
    double *y = KD_SCRATCH(c, double, lanes.length);
    for (int64_t lane = 0; lane < lanes.count; lane++) {
        kd_draw_values(c, y, lanes.length, taste);
        kd_log_softmax(y, lanes.length);
        for (int64_t i = 0; i < lanes.length && c->option[ALGO] != KD_SOFTMAX_LOG; i++)
            y[i] = exp(y[i]);
        kd_write(c, Y, &lanes, lane, y);
    }
}

static void draw(kd_case *c) {
    kd_shape shape = kd_draw_reduction(c);
    int32_t dtype = kd_draw_float_type(c);
    c->option[ALGO] = (int32_t)kd_below(c, 3);
    kd_output(c, DX, kd_draw_type_like(c, dtype), shape);
    kd_draw_input_for(c, Y, dtype, DX);
    kd_draw_input_for(c, DY, kd_draw_type_like(c, dtype), DX);
    draw_forward_result(c, (kd_taste){50, kd_one_in(c, 4)});
    kd_draw_tensor(c, DY, lanes_of(c).axes, (kd_taste){1e20, kd_one_in(c, 8)});
    kd_draw_blend(c, DX);
}

static void declare(kd_case *c, const char *problem) {
    kd_shape shape = kd_problem_shape(problem);
    c->axes = KD_AXIS(1);
    kd_input(c, Y, kd_problem_type(problem, "dtype"), shape);
    kd_input(c, DY, kd_problem_type(problem, "dy"), shape);
    kd_output(c, DX, kd_problem_type(problem, "out"), shape);
}

static void fill(kd_case *c) {
    double mean = 1 / (double)kd_max(lanes_of(c).length, 1);
    if (c->option[ALGO] == KD_SOFTMAX_LOG)
        kd_fill_uniform(c, Y, log(mean) - 1, log(mean));
    else
        kd_fill_uniform(c, Y, 0, 2 * mean);
    kd_fill_uniform(c, DY, -1, 1);
}

static void unread_output(kd_case *c, int variant) {
    kd_shape shape = kd_softmax_image_case(c, variant, &c->option[ALGO]);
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
    .name = "softmax_backward",
    .tensors = {"y", "dy", "dx"},
    .options = {{"algo", kd_softmax_algo_names}},
    .draw = draw,
    .declare = declare,
    .fill = fill,
    .call = call,
    .expect = expect,
    .families =
        (const kd_family[]){
            {"unread_output", KD_SOFTMAX_IMAGE_CASES, unread_output},
            {"in_place", 2, in_place},
            {0},
        },
    .model_problems =
        (const char *const[]){
            "softmax_backward rows=1024 cols=4096 dtype=f16",
            "softmax_backward rows=16 cols=128256 algo=log",
            NULL,
        },
};
