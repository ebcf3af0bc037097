#include "ops/softmax.h"

#include "ops/rows.h"

#include <float.h>
#include <stdlib.h>

enum { X, Y, MASK, SLOPES, SINKS };
enum { FAST_LIMIT = 60 };

void kd_log_softmax(double *z, int64_t count) {
    double top = -INFINITY, sum = 0;
    for (int64_t i = 0; i < count; i++)
        top = z[i] > top || isnan(z[i]) ? z[i] : top;
    for (int64_t i = 0; i < count; i++)
        sum += exp(z[i] - top);
    double log_sum = log(sum);
    for (int64_t i = 0; i < count; i++)
        z[i] = top == INFINITY && z[i] != INFINITY ? -INFINITY : z[i] - top - log_sum;
}

static kd_truth truth_of(double log_result, int32_t algo) {
    if (algo == KD_SOFTMAX_LOG)
        return kd_within(log_result, 2e-6 * fmax(1, fabs(log_result)));
    double result = exp(log_result);
    return kd_within(result, result >= KD_NEGLIGIBLE   ? 2e-5 * result
                             : log_result == -INFINITY ? 0
                                                       : KD_NEGLIGIBLE);
}

static void row(const kd_case *c, double *const *in, int64_t count, kd_truth *y) {
    const kd_softmax_args *args = &c->args.softmax;
    double *z = kd_resize(NULL, (count + 1) * (int64_t)sizeof *z);
    for (int64_t i = 0; i < count; i++)
        z[i] = fmaf(kd_factor_value(args->scale), (float)in[X][i], (float)in[SLOPES][i] * (float)in[MASK][i]);
    z[count] = count ? in[SINKS][0] : -INFINITY;
    bool masked_out = true, promised = true;
    for (int64_t i = 0; i <= count; i++) {
        masked_out &= z[i] == -INFINITY;
        promised &= args->algo != KD_SOFTMAX_FAST || fabs(z[i]) <= FAST_LIMIT || z[i] == -INFINITY;
    }
    if (!masked_out || args->masked_rows == KD_MASKED_ROWS_NAN)
        kd_log_softmax(z, count + 1);
    for (int64_t i = 0; i < count; i++)
        y[i] = promised ? truth_of(z[i], args->algo) : (kd_truth){.rule = KD_UNPROMISED};
    free(z);
}

/* As attention has them: a bias, and past some position -inf or the type's lowest number. */
static void draw_mask(kd_case *c, uint32_t axes) {
    const kd_buffer *mask = c->tensor[MASK];
    kd_lanes lanes = kd_lanes_of(mask->shape, axes);
    double *values = KD_SCRATCH(c, double, lanes.length), bias = KD_PICK(c, 0, 0, 1, 10);
    bool fast = c->args.softmax.algo == KD_SOFTMAX_FAST;
    double off = fast || kd_one_in(c, 2) ? -INFINITY : KD_PICK(c, -1e4, kd_lowest(mask->dtype));
    for (int64_t lane = 0; lane < lanes.count; lane++) {
        int64_t visible = kd_one_in(c, 8) ? 0 : 1 + kd_below(c, 2 * lanes.length);
        bool reversed = kd_one_in(c, 3);
        for (int64_t i = 0; i < lanes.length; i++)
            values[i] = (reversed ? lanes.length - 1 - i : i) < visible ? kd_uniform(c, -bias, bias) : off;
        if (!fast && kd_one_in(c, 10))
            kd_draw_values(c, values, lanes.length, (kd_taste){100, true});
        kd_write(c, MASK, &lanes, lane, values);
    }
}

static void draw(kd_case *c) {
    kd_shape shape = kd_draw_reduction(c);
    uint32_t axes = kd_axes_or_last(c->axes, shape.rank);
    int32_t dtype = kd_draw_float_type(c);
    c->args.softmax.algo =
        (int32_t)KD_PICK(c, KD_SOFTMAX_ACCURATE, KD_SOFTMAX_ACCURATE, KD_SOFTMAX_FAST, KD_SOFTMAX_LOG);
    c->args.softmax.masked_rows = kd_one_in(c, 2);
    if (kd_one_in(c, 3))
        c->args.softmax.scale = kd_factor(c, KD_PICK(c, 0.125, 0.0883883476, 1 / 0.7, -1, 2, 0));
    kd_output(c, Y, kd_draw_type_like(c, dtype), shape);
    kd_draw_input_for(c, X, dtype, Y);
    if (kd_one_in(c, 3)) {
        kd_draw_broadcast(c, MASK, kd_draw_type_like(c, dtype), shape);
        draw_mask(c, axes);
    }
    if (c->tensor[MASK] && kd_one_in(c, 4)) {
        kd_draw_broadcast(c, SLOPES, kd_draw_float_type(c), kd_collapsed(shape, axes));
        kd_fill_uniform(c, SLOPES, 0.004, 1);
    }
    if (kd_one_in(c, 8)) {
        kd_draw_broadcast(c, SINKS, kd_draw_float_type(c), kd_collapsed(shape, axes));
        kd_draw_tensor(c, SINKS, KD_AXIS(shape.rank) - 1, (kd_taste){FLT_MAX, kd_one_in(c, 3)});
    }
    double headroom = fmax(1, fabsf(kd_factor_value(c->args.softmax.scale)));
    double largest =
        c->args.softmax.algo == KD_SOFTMAX_FAST ? FAST_LIMIT - (c->tensor[MASK] ? 10 : 0) : FLT_MAX;
    kd_draw_tensor(c, X, axes, (kd_taste){largest / headroom, kd_one_in(c, 3)});
    kd_draw_blend(c, Y);
}

static void declare(kd_case *c, const char *problem) {
    kd_shape shape = kd_problem_shape(problem), rows = kd_collapsed(shape, KD_AXIS(1));
    kd_input(c, X, kd_problem_type(problem, "dtype"), shape);
    kd_output(c, Y, kd_problem_type(problem, "out"), shape);
    if (!kd_problem_is(problem, "mask", "none"))
        kd_input(c, MASK, kd_problem_type(problem, "mask"), shape);
    if (kd_problem_is(problem, "slopes", "yes"))
        kd_input(c, SLOPES, KD_F32, rows);
    if (kd_problem_is(problem, "sinks", "yes"))
        kd_input(c, SINKS, KD_F32, rows);
}

static void fill(kd_case *c) {
    kd_fill_uniform(c, X, -5, 5);
    kd_fill_uniform(c, MASK, -2, 0);
    kd_fill_uniform(c, SLOPES, 0.004, 1);
    kd_fill_uniform(c, SINKS, -5, 5);
}

static void plain(kd_case *c, int32_t dtype, kd_shape shape) {
    kd_input(c, X, dtype, shape);
    kd_output(c, Y, dtype, shape);
}

kd_shape kd_softmax_image_case(kd_case *c, int variant, int32_t *algo) {
    *algo = kd_digit(&variant, 3);
    c->axes = kd_digit(&variant, 2) ? KD_AXIS(1) | KD_AXIS(2) | KD_AXIS(3) : KD_AXIS(1);
    return kd_digit(&variant, 2) ? KD_SHAPE(2, 5, 3, 7) : KD_SHAPE(2, 8, 4, 4);
}

/* beta = 0 must not read an output that is full of NaN, as every output here starts. */
static void unread_output(kd_case *c, int variant) {
    plain(c, KD_F32, kd_softmax_image_case(c, variant, &c->args.softmax.algo));
    fill(c);
}

#define LOW 0.268941421
#define HIGH 0.731058579

static void special_values(kd_case *c, int variant) {
    static const double rows[] = {INFINITY, 1,         2, INFINITY, -INFINITY, 1,   INFINITY, INFINITY,
                                  1,        -INFINITY, 1, 2,        1,         NAN, 2};
    double results[] = {NAN, 0, 0, NAN, 0, 0, NAN, NAN, 0, 0, LOW, HIGH, NAN, NAN, NAN};
    bool blended = kd_digit(&variant, 2);
    c->arrangement = kd_digit(&variant, 2) ? KD_PACKED : KD_PADDED;
    plain(c, kd_digit(&variant, 3), KD_SHAPE(5, 3));
    kd_set(c, X, rows, KD_COUNT(rows));
    if (blended) {
        c->alpha = 2;
        c->beta = 0.5f;
        kd_set(c, Y, KD_VALUES(6));
        for (int i = 0; i < KD_COUNT(results); i++)
            results[i] = 2 * results[i] + 3;
    }
    kd_pin(c, Y, results, KD_COUNT(results));
}

static void masked_rows(kd_case *c, int variant) {
    c->args.softmax.masked_rows = kd_digit(&variant, 2);
    c->args.softmax.algo = kd_digit(&variant, 2) ? KD_SOFTMAX_LOG : KD_SOFTMAX_ACCURATE;
    c->arrangement = KD_PADDED;
    plain(c, KD_F32, KD_SHAPE(2, 2));
    kd_set(c, X, KD_VALUES(-INFINITY, -INFINITY, -INFINITY, NAN));
    double empty = !c->args.softmax.masked_rows             ? NAN
                   : c->args.softmax.algo == KD_SOFTMAX_LOG ? -INFINITY
                                                            : 0;
    kd_pin(c, Y, KD_VALUES(empty, empty, NAN, NAN));
}

/* The sinks equal a logit, lie far above all, take all of a masked row, and are infinite. */
static void slopes_and_sinks(kd_case *c, int variant) {
    enum { ROWS = 4 };
    int64_t cols = variant ? 20000 : 2;
    double *mask = KD_SCRATCH(c, double, ROWS *cols), *y = KD_SCRATCH(c, double, ROWS *cols);
    for (int64_t i = 0; i < ROWS * cols; i++)
        mask[i] = i == cols - 1 || i == cols || i == 3 * cols ? -4 : -INFINITY;
    y[cols - 1] = 0.5;
    y[cols] = 4.24835426e-18; /* exp(-40) */
    plain(c, KD_F32, KD_SHAPE(ROWS, cols));
    kd_input(c, MASK, KD_F16, KD_SHAPE(ROWS, cols));
    kd_input(c, SLOPES, KD_F32, KD_SHAPE(ROWS, 1));
    kd_input(c, SINKS, KD_F32, KD_SHAPE(ROWS, 1));
    kd_set(c, X, KD_VALUES(100));
    kd_set(c, MASK, mask, ROWS * cols);
    kd_set(c, SLOPES, KD_VALUES(0.5, 0.25, 1, 1));
    kd_set(c, SINKS, KD_VALUES(98, 139, 0, INFINITY));
    kd_pin(c, Y, y, ROWS * cols);
}

/* A running maximum that is still -inf must not turn into NaN. */
static void long_masked_run(kd_case *c, int variant) {
    enum { LENGTH = 4098 };
    double *x = KD_SCRATCH(c, double, LENGTH), *y = KD_SCRATCH(c, double, LENGTH);
    for (int i = 0; i < LENGTH; i++) {
        int from_end = variant ? i : LENGTH - 1 - i;
        x[i] = from_end < 2 ? 2.0 - from_end : -INFINITY;
        y[i] = from_end == 0 ? HIGH : from_end == 1 ? LOW : 0;
    }
    plain(c, KD_F32, KD_SHAPE(1, LENGTH));
    kd_set(c, X, x, LENGTH);
    kd_pin(c, Y, y, LENGTH);
}

static void log_of_large_values(kd_case *c, int variant) {
    c->args.softmax.algo = KD_SOFTMAX_LOG;
    plain(c, variant ? KD_BF16 : KD_F32, KD_SHAPE(2));
    kd_set(c, X, KD_VALUES(1e8));
    kd_pin(c, Y, KD_VALUES(-0.693147181));
}

static void rows_of_zeros(kd_case *c, int64_t rows, int64_t width) {
    plain(c, KD_F32, KD_SHAPE(rows, width));
    c->tensor[X]->edge = c->tensor[Y]->edge = width % 2 ? KD_ENDS_MEMORY : KD_FENCED;
    kd_set(c, X, KD_VALUES(0));
    kd_pin(c, Y, KD_VALUES(1.0 / (double)width));
}

/* Powers of two up to 4096, and their neighbours. */
static void tile_widths(kd_case *c, int variant) {
    c->arrangement = KD_PADDED;
    rows_of_zeros(c, 2, (2 << variant / 3) + variant % 3 - 1);
}

static void every_width(kd_case *c, int variant) {
    c->arrangement = variant % 3 ? KD_PADDED : KD_PACKED;
    rows_of_zeros(c, 2, variant + 1);
}

static void odd_layouts(kd_case *c, int variant) {
    c->arrangement = variant == 1 ? KD_SHIFTED : KD_PACKED;
    plain(c, KD_F32, KD_SHAPE(variant == 2 ? 1 : 2, 2));
    c->tensor[X]->stride[0] = c->tensor[Y]->stride[0] = (int64_t[]){3, 2, 0}[variant];
    kd_set(c, X, KD_VALUES(1, 2));
    kd_pin(c, Y, KD_VALUES(LOW, HIGH));
}

/* Either tensor may be off alignment, either may end where memory does, and both may be one. */
static void tiles(kd_case *c, int variant) {
    kd_shape shape = kd_tiled_shape(c, variant);
    int32_t dtype = (int32_t)KD_PICK(c, KD_F32, KD_F16, KD_BF16);
    c->args.softmax.algo = kd_one_in(c, 4) ? KD_SOFTMAX_LOG : KD_SOFTMAX_ACCURATE;
    c->args.softmax.scale = kd_factor(c, KD_PICK(c, 1, 1, 0.125, -1));
    c->arrangement = kd_one_in(c, 4) ? KD_SHIFTED : KD_PACKED;
    kd_output(c, Y, dtype, shape)->edge = (kd_edge)kd_below(c, 3);
    c->arrangement = kd_one_in(c, 4) ? KD_SHIFTED : KD_PACKED;
    kd_draw_input_for(c, X, dtype, Y);
    c->tensor[X]->edge = (kd_edge)kd_below(c, 3);
    kd_draw_tensor(c, X, c->axes, (kd_taste){FLT_MAX, kd_one_in(c, 3)});
}

static void far_rows(kd_case *c, int variant) {
    c->arrangement = KD_PADDED;
    plain(c, KD_F16, KD_SHAPE(3, 2));
    kd_reach_far(c->tensor[variant ? Y : X], 0, 1 << 30);
    kd_set(c, X, KD_VALUES(0, 0, 2, 1, 1, 2));
    kd_pin(c, Y, KD_VALUES(0.5, 0.5, HIGH, LOW, LOW, HIGH));
}

static void many_rows(kd_case *c, int variant) {
    c->sampled = true;
    plain(c, KD_F16, KD_SHAPE(1 << 24, 2 + variant));
    kd_set(c, X, KD_VALUES(0));
    kd_pin(c, Y, KD_VALUES(0.5));
}

static void dust(kd_case *c, int variant) {
    int64_t length = variant ? 32768 : 4096;
    double *x = KD_SCRATCH(c, double, length);
    kd_giant_and_dust(x, length, KD_SUM_OF_EXPONENTIALS);
    c->args.softmax.algo = KD_SOFTMAX_LOG;
    plain(c, KD_F32, KD_SHAPE(length));
    kd_set(c, X, x, length);
}

/* Every term of the sum rounds the same way. */
static void long_row(kd_case *c, int variant) {
    c->args.softmax.algo = variant;
    plain(c, KD_F32, KD_SHAPE(3000001));
    kd_set(c, X, KD_VALUES(0.25, 0.6, 0.6));
}

const kd_op_spec kd_spec_softmax = {
    .draw = draw,
    .declare = declare,
    .fill = fill,
    .expect = kd_expect_rows,
    .row = row,
    .absent = {[SLOPES] = 1, [SINKS] = -INFINITY},
    .families =
        (const kd_family[]){
            {"unread_output", KD_SOFTMAX_IMAGE_CASES, unread_output},
            {"special_values", 12, special_values},
            {"masked_rows", 4, masked_rows},
            {"slopes_and_sinks", 2, slopes_and_sinks},
            {"long_masked_run", 2, long_masked_run},
            {"log_of_large_values", 2, log_of_large_values},
            {"tile_widths", 36, tile_widths},
            {"dust", 2, dust},
            {"odd_layouts", 3, odd_layouts},
            {"far_rows", 2, far_rows},
            {"tiles", KD_TILED_SHAPES, tiles},
            {"more_tiles", KD_LONG_TILED_CASES, tiles, .heavy = true},
            {"every_width", 4097, every_width, .heavy = true, .huge = true},
            {"many_rows", 1, many_rows, .heavy = true, .huge = true},
            {"long_row", 3, long_row, .heavy = true, .huge = true},
            {0},
        },
    .model_problems =
        (const char *const[]){
            "softmax rows=32768 cols=128 dtype=f16",
            "softmax rows=1024 cols=4096 dtype=f16 mask=f16",
            "softmax rows=8192 cols=4096",
            "softmax rows=128 cols=32768 dtype=f16",
            "softmax rows=1 cols=128256",
            "softmax rows=64 cols=128256 algo=log",
            "softmax rows=1024 cols=151936 dtype=f16",
            NULL,
        },
};
