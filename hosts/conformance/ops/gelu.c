/* gelu and gelu_backward. Both multiply a function of x by a factor: the optional gate, or dy. */
#include "ops/gelu.h"

#include "ops/rows.h"

#include <float.h>

enum { X, OUT, FACTOR };

#define CUBIC 0.044715
#define QUICK 1.702
#define TWICE_ROOT_2_OVER_PI (M_2_SQRTPI * M_SQRT2)

/* gelu(x) is x times this. (1 + tanh(u)) / 2 is written as sigmoid(2u), which does not cancel. */
static double weight(int32_t form, double x) {
    if (form == KD_GELU_ERF)
        return erfc(-x * M_SQRT1_2) / 2;
    return kd_sigmoid(form == KD_GELU_TANH ? TWICE_ROOT_2_OVER_PI * (x + CUBIC * x * x * x) : QUICK * x);
}

static double weight_slope(int32_t form, double x) {
    if (form == KD_GELU_ERF)
        return exp(-x * x / 2) * TWICE_ROOT_2_OVER_PI / 4;
    return weight(form, x) * weight(form, -x) *
           (form == KD_GELU_TANH ? TWICE_ROOT_2_OVER_PI * (1 + 3 * CUBIC * x * x) : QUICK);
}

kd_truth kd_gelu_truth(int32_t form, double x) {
    if (x == -INFINITY)
        return (kd_truth){-0.0, 0, KD_SIGNED};
    double value = x * weight(form, x), size = fabs(value);
    return kd_within(value, size > KD_GELU_TAIL     ? 5e-6 * size
                            : size >= KD_NEGLIGIBLE ? KD_GELU_TAIL_ERROR * size
                                                    : KD_NEGLIGIBLE);
}

static kd_truth derivative_truth(int32_t form, double x) {
    if (isinf(x))
        return kd_within(x > 0, x > 0 ? KD_TERM_ERROR : KD_NEGLIGIBLE);
    double level = weight(form, x), rise = x * weight_slope(form, x), terms = level + fabs(rise);
    bool tail = x < -1 && fabs(x * level) <= KD_GELU_TAIL;
    return kd_within(level + rise, terms < KD_NEGLIGIBLE
                                       ? KD_NEGLIGIBLE
                                       : (tail ? KD_GELU_TAIL_ERROR : KD_TERM_ERROR) * terms);
}

static kd_truth times(kd_truth truth, double factor) {
    if (isinf(factor))
        return (kd_truth){.rule = KD_NOT_FINITE};
    double product = truth.value * factor;
    return kd_within(product, truth.bound * fabs(factor) + FLT_EPSILON / 2 * fabs(product));
}

static bool is_backward(const kd_case *c) {
    return c->op == &kd_op_gelu_backward;
}

static void row(const kd_case *c, double *const *in, int64_t count, kd_truth *out) {
    for (int64_t i = 0; i < count; i++) {
        out[i] = is_backward(c) ? derivative_truth(c->args.gelu_backward.form, in[X][i])
                                : kd_gelu_truth(c->args.gelu.form, in[X][i]);
        if (c->tensor[FACTOR])
            out[i] = times(out[i], in[FACTOR][i]);
    }
}

static void apply(kd_case *c, int32_t form, int32_t dtype, int32_t out, const double *x, int64_t count) {
    *(is_backward(c) ? &c->args.gelu_backward.form : &c->args.gelu.form) = form;
    kd_input(c, X, dtype, KD_SHAPE(count));
    kd_output(c, OUT, out, KD_SHAPE(count));
    kd_set(c, X, x, count);
    if (is_backward(c)) {
        kd_input(c, FACTOR, dtype, KD_SHAPE(count));
        kd_set(c, FACTOR, KD_VALUES(1));
    }
}

static void tanh_curve(kd_case *c, int variant) {
    double x[256];
    for (int i = 0; i < KD_COUNT(x); i++)
        x[i] = -8 + 16.0 * i / (KD_COUNT(x) - 1);
    c->error_cap = 1e-6;
    apply(c, KD_GELU_TANH, variant ? KD_F16 : KD_F32, variant == 1 ? KD_F16 : KD_F32, x, KD_COUNT(x));
}

static void known_results(kd_case *c, int variant) {
    if (variant) {
        apply(c, KD_GELU_ERF, KD_F32, KD_F32, KD_VALUES(-5.5, -10));
        kd_pin(c, OUT, KD_VALUES(-1.04442594e-7, -7.61985302e-23));
    } else {
        c->error_cap = 1e-6;
        apply(c, KD_GELU_TANH, KD_F32, KD_F32, KD_VALUES(0.9725494384765625));
        kd_pin(c, OUT, KD_VALUES(0.8115578));
    }
}

static void special_values(kd_case *c, int form) {
    apply(c, form, KD_F32, KD_F32, KD_VALUES(INFINITY, -INFINITY, NAN, 3e38, -3e38, 0));
    if (is_backward(c))
        kd_pin(c, OUT, KD_VALUES(1, 0, NAN, 1, 0, 0.5));
    else
        kd_pin(c, OUT, KD_VALUES(INFINITY, -0.0, NAN, 3e38, -0.0, 0));
}

/* All 65536 values of f16 or bf16, to their own type or to f32. */
static void every_half(kd_case *c, int variant) {
    int32_t form = kd_digit(&variant, 3), dtype = kd_digit(&variant, 2) ? KD_BF16 : KD_F16;
    double *x = KD_SCRATCH(c, double, 1 << 16);
    for (int bits = 0; bits < 1 << 16; bits++)
        x[bits] = kd_decode(dtype, &(uint16_t){(uint16_t)bits}, 0);
    apply(c, form, dtype, variant ? KD_F32 : dtype, x, 1 << 16);
}

const kd_op_spec kd_spec_gelu = {
    .draw = kd_draw_elementwise,
    .expect = kd_expect_rows,
    .row = row,
    .families =
        (const kd_family[]){
            {"tanh_curve", 3, tanh_curve},
            {"known_results", 2, known_results},
            {"special_values", 3, special_values},
            {"every_half", 6, every_half},
            {0},
        },
    .model_problems = (const char *const[]){"gelu rows=512 cols=14336 dtype=f16 gate=f16 form=tanh",
                                            "gelu rows=4096 cols=14336", NULL},
};

const kd_op_spec kd_spec_gelu_backward = {
    .draw = kd_draw_elementwise,
    .expect = kd_expect_rows,
    .row = row,
    .families = (const kd_family[]){{"special_values", 3, special_values},
                                    {"every_half", 12, every_half, .heavy = true},
                                    {0}},
    .model_problems = (const char *const[]){"gelu_backward rows=512 cols=14336 dtype=bf16", NULL},
};
