/* Codes must be the same on every device, so this reference works in correctly rounded fp32, as
 * documented. */
#include "draw.h"
#include "expect.h"
#include "problem.h"

#include <float.h>

enum { X, Q, SCALE, ZERO };
enum { BLOCK = 32 };

typedef struct range {
    float low, high;
} range;

static range widened(range r, const double *x, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        r.low = x[i] < r.low || isnan(x[i]) ? (float)x[i] : r.low;
        r.high = x[i] > r.high || isnan(x[i]) ? (float)x[i] : r.high;
    }
    return r;
}

static double saturated(double code) {
    return code < INT8_MIN ? INT8_MIN : code > INT8_MAX ? INT8_MAX : code;
}

static void fit(range r, bool asymmetric, double *scale, double *zero) {
    float step = fmaxf(r.high, -r.low) / 127;
    if (asymmetric)
        step = isinf(r.high - r.low) ? r.high / 255 - r.low / 255 : (r.high - r.low) / 255;
    step = step < FLT_MIN ? FLT_MIN : step;
    *scale = step;
    *zero =
        asymmetric && r.high > r.low && isfinite(step) ? saturated(INT8_MIN - rintf(r.low * (1 / step))) : 0;
}

static double code_of(double x, double scale, double zero) {
    double steps = rintf((float)x * (1 / (float)scale));
    return saturated((isnan(steps) ? 0 : steps) + zero);
}

/* The shape of the scales, with a last axis of length 1 where a row has one. */
static kd_shape scales_shape(kd_shape shape, int32_t per) {
    if (per != KD_PER_32)
        return kd_collapsed(shape, per == KD_PER_TENSOR ? UINT32_MAX : kd_axes_or_last(0, shape.rank));
    shape.size[shape.rank - 1] /= BLOCK;
    return shape;
}

static void expect_exactly(kd_case *c, int slot, const kd_lanes *lanes, int64_t lane, const double *values,
                           kd_truth *truths) {
    for (int64_t i = 0; i < lanes->length; i++)
        truths[i] = kd_exactly(values[i]);
    if (c->tensor[slot])
        kd_expect(c, slot, lanes, lane, truths);
}

static void expect(kd_case *c) {
    int32_t per = c->args.quantize.per;
    kd_lanes rows = kd_rows_of(c->tensor[X]->shape), groups = kd_rows_of(scales_shape(rows.frame, per));
    int64_t width = per == KD_PER_32 ? BLOCK : rows.length;
    double *x = KD_SCRATCH(c, double, rows.length);
    double *scale = KD_SCRATCH(c, double, groups.length), *zero = KD_SCRATCH(c, double, groups.length);
    kd_truth *truths = KD_SCRATCH(c, kd_truth, rows.length + 1);
    bool one_range = per == KD_PER_TENSOR && !c->args.quantize.given, asymmetric = c->tensor[ZERO];
    if (one_range) {
        range all = {0, 0};
        for (int64_t row = 0; row < rows.count; row++) {
            kd_read(c, X, &rows, row, x);
            all = widened(all, x, rows.length);
        }
        fit(all, asymmetric, scale, zero);
        expect_exactly(c, SCALE, &groups, 0, scale, truths);
        expect_exactly(c, ZERO, &groups, 0, zero, truths);
    }
    kd_sample sample = kd_sample_lanes(c, &rows);
    for (int64_t n = 0; n < sample.count; n++) {
        int64_t row = kd_sample_at(sample, n);
        kd_read(c, X, &rows, row, x);
        if (c->args.quantize.given) {
            kd_read(c, SCALE, &groups, row, scale);
            kd_read_or(c, ZERO, &groups, row, zero, 0);
        } else if (!one_range) {
            for (int64_t i = 0; i < groups.length; i++)
                fit(widened((range){0, 0}, x + i * width, width), asymmetric, &scale[i], &zero[i]);
            expect_exactly(c, SCALE, &groups, row, scale, truths);
            expect_exactly(c, ZERO, &groups, row, zero, truths);
        }
        for (int64_t i = 0; i < rows.length; i++)
            x[i] = code_of(x[i], scale[i / width], zero[i / width]);
        expect_exactly(c, Q, &rows, row, x, truths);
    }
}

static void declare_scales(kd_case *c, kd_shape shape, bool asymmetric) {
    for (int slot = SCALE; slot <= (asymmetric ? ZERO : SCALE); slot++)
        (c->args.quantize.given ? kd_input : kd_output)(c, slot, slot == SCALE ? KD_F32 : KD_I32, shape);
}

static void hide_scale_axes(kd_case *c, uint32_t axes) {
    c->tensor[SCALE]->hidden_axes = axes;
    if (c->tensor[ZERO])
        c->tensor[ZERO]->hidden_axes = axes;
}

static void declare_all(kd_case *c, int32_t dtype, kd_shape shape, bool asymmetric) {
    kd_input(c, X, dtype, shape);
    kd_output(c, Q, KD_I8, shape);
    c->arrangement = KD_PACKED;
    declare_scales(c, scales_shape(shape, c->args.quantize.per), asymmetric);
}

static void draw(kd_case *c) {
    int32_t per = c->args.quantize.per =
        (int32_t)KD_PICK(c, KD_PER_ROW, KD_PER_ROW, KD_PER_TENSOR, KD_PER_32, KD_PER_32);
    bool given = kd_one_in(c, 4);
    c->args.quantize.given = given;
    kd_shape shape = kd_draw_shape(c, per == KD_PER_32 ? BLOCK : 1);
    shape = shape.rank ? shape : KD_SHAPE(1);
    uint32_t last = KD_AXIS(shape.rank - 1);
    kd_input(c, X, kd_draw_float_type(c), shape);
    kd_output(c, Q, KD_I8, shape);
    bool one_value = per == KD_PER_TENSOR || (given && kd_one_in(c, 4));
    declare_scales(c, scales_shape(shape, one_value ? KD_PER_TENSOR : per), kd_one_in(c, 3));
    if (one_value)
        hide_scale_axes(c, kd_one_in(c, 2) ? UINT32_MAX : ~last);
    else if (per == KD_PER_ROW && kd_one_in(c, 2))
        hide_scale_axes(c, last);
    /* One wild row would hide all others of a tensor that has a single scale. */
    kd_draw_tensor(c, X, per == KD_PER_TENSOR ? 2 * last - 1 : last, (kd_taste){FLT_MAX, kd_one_in(c, 5)});
    if (given) {
        double scale = KD_PICK(c, 1e-3, 0.03, 0.25, 1, 2), spread = kd_one_in(c, 2) ? 1 : 4;
        kd_fill_uniform(c, SCALE, scale, scale * spread);
        kd_fill_uniform(c, ZERO, INT8_MIN, INT8_MAX);
    }
}

static void declare(kd_case *c, const char *problem) {
    declare_all(c, kd_problem_type(problem, "dtype"), kd_problem_shape(problem),
                kd_problem_is(problem, "zero", "yes"));
}

static void fill(kd_case *c) {
    kd_fill_uniform(c, X, -3, 4);
    if (c->args.quantize.given) {
        kd_fill_uniform(c, SCALE, 0.02, 0.04);
        kd_fill_uniform(c, ZERO, -20, 20);
    }
}

static void ties(kd_case *c, int per) {
    c->args.quantize.per = per;
    c->args.quantize.given = true;
    declare_all(c, KD_F32, KD_SHAPE(2, BLOCK), false);
    kd_set(c, X, KD_VALUES(0.5, 1.5, 2.5, -2.5, 127.5, -128.5, 3e38, -3e38));
    kd_set(c, SCALE, KD_VALUES(1));
    kd_pin(c, Q, KD_VALUES(0, 2, 2, -2, 127, -128, 127, -128));
}

static void extreme_rows(kd_case *c, int variant) {
    static const double rows[][2] = {{0, 0}, {1, NAN}, {1, -INFINITY}, {3e38, -3e38}, {1e-44, -1e-39}};
    c->args.quantize.per = kd_digit(&variant, 3);
    declare_all(c, KD_F32, KD_SHAPE(2, BLOCK), kd_digit(&variant, 2));
    kd_set(c, X, rows[variant], 2);
    if (variant == 0)
        kd_pin(c, Q, KD_VALUES(0));
    if (variant < 3)
        kd_pin(c, SCALE, &(double[]){FLT_MIN, NAN, INFINITY}[variant], 1);
}

const kd_op_spec kd_spec_quantize = {
    .draw = draw,
    .declare = declare,
    .fill = fill,
    .expect = expect,
    .families = (const kd_family[]){{"ties", 3, ties}, {"extreme_rows", 30, extreme_rows}, {0}},
    .model_problems =
        (const char *const[]){
            "quantize rows=1 cols=14336",
            "quantize rows=512 cols=14336 per=32",
            "quantize rows=512 cols=4096 dtype=f16 zero=yes",
            "quantize rows=512 cols=4096 per=tensor",
            NULL,
        },
};
