#include "ops/rows.h"

#include <float.h>

enum { X, Y, INDICES };

#define SUM_ERROR 2e-6

static bool has_index(int32_t op) {
    return op == KD_REDUCE_MIN || op == KD_REDUCE_MAX || op == KD_REDUCE_AMAX;
}

static double extreme(int32_t op, const double *x, int64_t count, bool skip_nan, int64_t *index) {
    double best = op == KD_REDUCE_MIN ? INFINITY : op == KD_REDUCE_MAX ? -INFINITY : 0;
    *index = -1;
    for (int64_t i = 0; i < count && !isnan(best); i++) {
        double value = op == KD_REDUCE_AMAX ? fabs(x[i]) : x[i];
        bool better = *index < 0 || (op == KD_REDUCE_MIN ? value < best : value > best);
        if (isnan(value) ? !skip_nan : better) {
            best = value;
            *index = i;
        }
    }
    return best;
}

static kd_truth log_sum_exp(const double *x, int64_t count) {
    int64_t index;
    double top = extreme(KD_REDUCE_MAX, x, count, false, &index), sum = 0;
    if (!isfinite(top))
        return kd_exactly(top);
    for (int64_t i = 0; i < count; i++)
        sum += exp(x[i] - top);
    return kd_within(top + log(sum), 2e-6 * fmax(1, fabs(top + log(sum))));
}

static kd_truth accumulate(int32_t op, const double *x, int64_t count) {
    double sum = 0, magnitude = 0, squares = 0, product = 1, n = (double)count;
    for (int64_t i = 0; i < count; i++) {
        sum += x[i];
        magnitude += fabs(x[i]);
        squares += x[i] * x[i];
        product *= op == KD_REDUCE_PROD ? x[i] : 1;
    }
    switch (op) {
    case KD_REDUCE_SUM: return kd_within(sum, SUM_ERROR * magnitude);
    case KD_REDUCE_PROD: return kd_within(product, n * 0x1p-23 * fabs(product));
    case KD_REDUCE_MEAN: return kd_within(sum / n, SUM_ERROR * magnitude / n);
    case KD_REDUCE_NORM1: return kd_within(magnitude, SUM_ERROR * magnitude);
    case KD_REDUCE_NORM2: return kd_within(sqrt(squares), SUM_ERROR * sqrt(squares));
    /* Each square may underflow. */
    case KD_REDUCE_SUMSQ: return kd_within(squares, SUM_ERROR * squares + (squares ? n * FLT_TRUE_MIN : 0));
    default: return log_sum_exp(x, count);
    }
}

static int64_t drop_nans(double *x, int64_t count) {
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++)
        if (!isnan(x[i]))
            x[kept++] = x[i];
    return kept;
}

static void expect(kd_case *c) {
    kd_lanes lanes = kd_lanes_along_axes(c, X), results = kd_lanes_along_axes(c, Y);
    double *x = KD_SCRATCH(c, double, lanes.length);
    bool skip_nan = c->args.reduce.nan == KD_NAN_SKIP;
    kd_sample sample = kd_sample_lanes(c, &lanes);
    for (int64_t n = 0; n < sample.count; n++) {
        int64_t lane = kd_sample_at(sample, n), index = -1;
        kd_read(c, X, &lanes, lane, x);
        kd_truth truth =
            has_index(c->args.reduce.op)
                ? kd_exactly(extreme(c->args.reduce.op, x, lanes.length, skip_nan, &index))
                : accumulate(c->args.reduce.op, x, skip_nan ? drop_nans(x, lanes.length) : lanes.length);
        kd_expect_blended(c, Y, &results, lane, &truth);
        truth = kd_exactly((double)index);
        if (c->tensor[INDICES])
            kd_expect(c, INDICES, &results, lane, &truth);
    }
}

/* No partial product may leave f32's range, in whatever order a kernel multiplies. */
static void draw_factors(kd_case *c, bool specials) {
    kd_lanes lanes = kd_lanes_along_axes(c, X);
    double *x = KD_SCRATCH(c, double, lanes.length);
    for (int64_t lane = 0; lane < lanes.count; lane++) {
        double octaves = 60, reach = KD_PICK(c, 0.02, 1, 8);
        double share = octaves / reach / (double)kd_max(lanes.length, 1);
        for (int64_t i = 0; i < lanes.length; i++) {
            double exponent = octaves > 0 && kd_uniform(c, 0, 1) < share ? kd_uniform(c, -reach, reach) : 0;
            octaves -= fabs(exponent);
            x[i] = kd_one_in(c, 3) ? -exp2(exponent) : exp2(exponent);
        }
        while (specials && lanes.length > 0 && kd_one_in(c, 2)) {
            double special = KD_PICK(c, 0, INFINITY, NAN);
            x[kd_below(c, lanes.length)] = special;
        }
        kd_write(c, X, &lanes, lane, x);
    }
}

static void declare_results(kd_case *c, int32_t dtype, bool indices) {
    kd_shape shape = kd_collapsed(c->tensor[X]->shape, kd_lanes_along_axes(c, X).axes);
    kd_output(c, Y, dtype, shape);
    if (indices)
        kd_output(c, INDICES, KD_I64, shape);
}

static void draw_for(kd_case *c, kd_shape shape) {
    int32_t dtype = kd_draw_float_type(c), op = (int32_t)kd_below(c, KD_REDUCE_LOGSUMEXP + 1);
    c->args.reduce.op = op;
    c->args.reduce.nan = kd_one_in(c, 3);
    /* Repeated elements would break the limit on factors. */
    kd_buffer *x = kd_input(c, X, dtype, shape);
    while (op == KD_REDUCE_PROD && x->repeats)
        kd_input(c, X, dtype, shape);
    bool indices = has_index(op) && !kd_one_in(c, 3);
    declare_results(c, kd_one_in(c, 2) ? KD_F32 : kd_draw_type_like(c, dtype), indices);
    bool specials = kd_one_in(c, c->args.reduce.nan ? 2 : 4);
    /* A sum of both signs may overflow on its way to a finite result. */
    double largest = op == KD_REDUCE_SUM || op == KD_REDUCE_MEAN ? 1e30 : FLT_MAX;
    if (op == KD_REDUCE_PROD)
        draw_factors(c, specials);
    else
        kd_draw_tensor(c, X, kd_lanes_along_axes(c, X).axes, (kd_taste){largest, specials});
    kd_draw_blend(c, Y);
}

static void draw(kd_case *c) {
    draw_for(c, kd_draw_reduction(c));
}

static void tiles(kd_case *c, int variant) {
    c->arrangement = kd_one_in(c, 4) ? KD_SHIFTED : KD_PACKED;
    draw_for(c, kd_tiled_shape(c, variant));
    c->tensor[X]->edge = (kd_edge)kd_below(c, 3);
}

static void declare(kd_case *c, const char *problem) {
    kd_input(c, X, kd_problem_type(problem, "dtype"), kd_problem_shape(problem));
    c->arrangement = KD_PACKED;
    declare_results(c, kd_problem_type(problem, "out"), kd_problem_is(problem, "indices", "yes"));
}

static void fill(kd_case *c) {
    double spread = 1 / (double)kd_max(kd_lanes_along_axes(c, X).length, 2);
    if (c->args.reduce.op == KD_REDUCE_PROD)
        kd_fill_uniform(c, X, 1 - spread, 1 + spread);
    else
        kd_fill_uniform(c, X, -1, 2);
}

/* Over the first axis, to f32. */
static void reduction(kd_case *c, int32_t op, int32_t dtype, kd_shape shape) {
    c->args.reduce.op = op;
    c->axes = KD_AXIS(0);
    kd_input(c, X, dtype, shape);
    declare_results(c, KD_F32, has_index(op));
}

static void mean_of_constant(kd_case *c, int32_t dtype, kd_shape shape, double value) {
    reduction(c, KD_REDUCE_MEAN, dtype, shape);
    kd_set(c, X, &value, 1);
    kd_pin(c, Y, &value, 1);
}

/* Partial sums kept in f16 would overflow, or stop growing at 2048. */
static void narrow_sums(kd_case *c, int variant) {
    mean_of_constant(c, KD_F16, KD_SHAPE(variant ? 70001 : 2048, 2), variant ? 1 : 100);
}

static void long_sums(kd_case *c, int variant) {
    if (variant)
        mean_of_constant(c, KD_F32, KD_SHAPE(4000000), 0.7);
    else
        mean_of_constant(c, KD_F16, KD_SHAPE(2080769, 2), 1);
}

static void dust(kd_case *c, int variant) {
    static const int32_t ops[] = {KD_REDUCE_SUM, KD_REDUCE_SUMSQ, KD_REDUCE_LOGSUMEXP};
    kd_summand summand = (kd_summand)kd_digit(&variant, KD_COUNT(ops));
    reduction(c, ops[summand], KD_F32, variant ? KD_SHAPE(4000, 4) : KD_SHAPE(20000));
    kd_lanes lanes = kd_lanes_along_axes(c, X);
    double *x = KD_SCRATCH(c, double, lanes.length);
    kd_giant_and_dust(x, lanes.length, summand);
    for (int64_t lane = 0; lane < lanes.count; lane++)
        kd_write(c, X, &lanes, lane, x);
}

static void known_results(kd_case *c, int variant) {
    static const struct {
        int32_t op, nan, count;
        double x[4], result, index;
    } cases[] = {
        {KD_REDUCE_MAX, KD_NAN_PROPAGATE, 2, {-INFINITY, -INFINITY}, -INFINITY, 0},
        {KD_REDUCE_MAX, KD_NAN_PROPAGATE, 4, {3, NAN, 1, 5}, NAN, 1},
        {KD_REDUCE_MAX, KD_NAN_SKIP, 4, {3, NAN, 1, 5}, 5, 3},
        {KD_REDUCE_MAX, KD_NAN_PROPAGATE, 4, {2, 7, 7, 1}, 7, 1},
        {KD_REDUCE_MIN, KD_NAN_SKIP, 2, {NAN, NAN}, INFINITY, -1},
        {KD_REDUCE_MIN, KD_NAN_PROPAGATE, 2, {0.0, -0.0}, 0, 0},
        {KD_REDUCE_AMAX, KD_NAN_PROPAGATE, 3, {1, -4, 4}, 4, 1},
        {KD_REDUCE_NORM2, KD_NAN_PROPAGATE, 2, {3e30, 4e30}, 5e30},
        {KD_REDUCE_NORM2, KD_NAN_PROPAGATE, 2, {3e-30, 4e-30}, 5e-30},
        {KD_REDUCE_LOGSUMEXP, KD_NAN_PROPAGATE, 2, {3e38, 3e38}, 3e38},
        {KD_REDUCE_LOGSUMEXP, KD_NAN_PROPAGATE, 3, {INFINITY, 1, INFINITY}, INFINITY},
        {KD_REDUCE_LOGSUMEXP, KD_NAN_PROPAGATE, 2, {-INFINITY, -INFINITY}, -INFINITY},
        {KD_REDUCE_SUM, KD_NAN_PROPAGATE, 3, {1, INFINITY, 1}, INFINITY},
        {KD_REDUCE_SUM, KD_NAN_PROPAGATE, 3, {3e38, 3e38, 3e38}, 9e38},
        {KD_REDUCE_MEAN, KD_NAN_SKIP, 3, {1, NAN, 2}, 1.5},
    };
    reduction(c, cases[variant].op, KD_F32, KD_SHAPE(cases[variant].count));
    c->args.reduce.nan = cases[variant].nan;
    kd_set(c, X, cases[variant].x, cases[variant].count);
    kd_pin(c, Y, &cases[variant].result, 1);
    if (c->tensor[INDICES])
        kd_pin(c, INDICES, &cases[variant].index, 1);
}

static void empty(kd_case *c, int op) {
    static const double identities[] = {0, 1, INFINITY, -INFINITY, 0, NAN, 0, 0, 0, -INFINITY};
    reduction(c, op, KD_F32, KD_SHAPE(0, 3));
    kd_pin(c, Y, &identities[op], 1);
}

static void wave_sizes(kd_case *c, int variant) {
    int64_t count = (int64_t[]){33, 64, 65, 256}[variant];
    reduction(c, KD_REDUCE_SUM, KD_F32, KD_SHAPE(count));
    kd_set(c, X, KD_VALUES(1));
    kd_pin(c, Y, KD_VALUES((double)count));
}

/* Gaps between the cols change how many fit a tile, and must not change the workspace. */
static void padded_cols(kd_case *c, int variant) {
    reduction(c, KD_REDUCE_SUM, KD_F16, KD_SHAPE(600, 297));
    c->tensor[X]->stride[0] = 303;
    c->order_seed = (uint64_t)variant + 1; /* which draws the parameters */
    kd_fill_uniform(c, X, -1, 2);
}

static void far_rows(kd_case *c, int across_rows) {
    c->args.reduce.op = KD_REDUCE_MAX;
    c->axes = KD_AXIS(across_rows ? 0 : 1);
    kd_reach_far(kd_input(c, X, KD_F16, KD_SHAPE(3, 8)), 0, 1 << 30);
    declare_results(c, KD_F32, true);
    kd_set(c, X, KD_VALUES(1, 5, 2, 7, 3, 9, 4, 6, 8, 0, 10));
}

const kd_op_spec kd_spec_reduce = {
    .draw = draw,
    .declare = declare,
    .fill = fill,
    .expect = expect,
    .families =
        (const kd_family[]){
            {"narrow_sums", 2, narrow_sums},
            {"dust", 6, dust},
            {"known_results", 15, known_results},
            {"empty", KD_REDUCE_LOGSUMEXP + 1, empty},
            {"wave_sizes", 4, wave_sizes},
            {"far_rows", 2, far_rows},
            {"padded_cols", 3, padded_cols},
            {"tiles", KD_TILED_SHAPES, tiles},
            {"more_tiles", KD_LONG_TILED_CASES, tiles, .heavy = true},
            {"long_sums", 2, long_sums, .heavy = true},
            {0},
        },
    .model_problems =
        (const char *const[]){
            "reduce op=mean rows=4096 cols=4096 dtype=f16",
            "reduce op=mean rows=1 cols=4096 inner=4096 dtype=f16",
            "reduce op=mean rows=1 cols=2080769 inner=2 dtype=f16 out=f32 layout=dense",
            "reduce op=max indices=yes rows=1 cols=128256",
            "reduce op=max indices=yes rows=64 cols=128256",
            NULL,
        },
};
