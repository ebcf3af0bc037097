#include "ops/gelu.h"
#include "ops/rows.h"

#include <float.h>

enum { A, Y, B, Q, Q_SCALE, OP };

static kd_truth swiglu_truth(double a, double b, double alpha) {
    if (isinf(b))
        return (kd_truth){.rule = KD_NOT_FINITE};
    double silu = a == -INFINITY ? 0 : a * kd_sigmoid(a), size = fabs(silu);
    double bound = size > KD_GELU_TAIL ? 5e-6 * size : fmax(KD_GELU_TAIL_ERROR * size, KD_NEGLIGIBLE);
    return kd_within(silu * b * alpha, (bound * fabs(b) + FLT_TRUE_MIN) * fabs(alpha));
}

/* But for SiLU, each step is one correctly rounded fp32 operation, unless the first leaves f32's range. */
static kd_truth truth_of(const kd_case *c, double a, double b) {
    if (c->args.elementwise.op == KD_ELEMENTWISE_SWIGLU)
        return swiglu_truth(a, b, c->alpha);
    bool adds = c->args.elementwise.op == KD_ELEMENTWISE_ADD;
    double exact = adds ? a + b : a * b;
    float step = adds ? (float)a + (float)b : (float)a * (float)b;
    return (kd_truth){isnormal(step) ? step * c->alpha : (float)(exact * c->alpha), 0, KD_SIGNED};
}

static void row(const kd_case *c, double *const *in, int64_t count, kd_truth *y) {
    for (int64_t i = 0; i < count; i++)
        y[i] = truth_of(c, in[A][i], in[B][i]);
}

static void draw(kd_case *c) {
    bool codes = kd_one_in(c, 3);
    kd_shape shape = kd_draw_shape(c, codes ? KD_CODES_BLOCK : 1);
    uint32_t last = kd_axes_or_last(0, shape.rank);
    int32_t dtype = kd_draw_float_type(c);
    int32_t op = c->args.elementwise.op = (int32_t)kd_below(c, c->op->fields[OP].word_count);
    c->alpha = (float)KD_PICK(c, 1, 1, 1, 0.5, -1.7);
    kd_output(c, Y, kd_draw_type_like(c, dtype), shape);
    kd_draw_input_for(c, A, dtype, Y);
    bool has_b = op == KD_ELEMENTWISE_ADD || op == KD_ELEMENTWISE_MUL ||
                 (op != KD_ELEMENTWISE_COPY && !kd_one_in(c, 4));
    if (has_b && kd_one_in(c, 2))
        kd_draw_input_for(c, B, kd_draw_type_like(c, dtype), Y);
    else if (has_b)
        kd_draw_broadcast(c, B, kd_draw_type_like(c, dtype), shape);
    if (codes)
        kd_output_codes(c, shape);
    kd_draw_tensor(c, A, last, (kd_taste){op == KD_ELEMENTWISE_SWIGLU ? 1e20 : FLT_MAX, kd_one_in(c, 4)});
    if (has_b)
        kd_draw_tensor(c, B, last, (kd_taste){1e8, kd_one_in(c, 8)});
}

static void declare(kd_case *c, const char *problem) {
    kd_shape shape = kd_problem_shape(problem);
    kd_input(c, A, kd_problem_type(problem, "dtype"), shape);
    if (c->args.elementwise.op != KD_ELEMENTWISE_COPY)
        kd_input(c, B, kd_problem_type(problem, "b"), shape);
    kd_output(c, Y, kd_problem_type(problem, "out"), shape);
    if (kd_problem_is(problem, "q", "yes"))
        kd_output_codes(c, shape);
}

static void known_results(kd_case *c, int op) {
    static const double results[][3] = {
        {1, -20, 0}, {3, -18, 2}, {2, -40, 0}, {1.46211716, -8.24461447e-8, 0}};
    c->args.elementwise.op = op;
    kd_input(c, A, KD_F32, KD_SHAPE(3));
    kd_output(c, Y, KD_F32, KD_SHAPE(3));
    kd_set(c, A, KD_VALUES(1, -20, 0));
    if (op != KD_ELEMENTWISE_COPY) {
        kd_input(c, B, KD_F16, KD_SHAPE(1));
        kd_set(c, B, KD_VALUES(2));
    }
    kd_pin(c, Y, results[op], 3);
}

/* The largest magnitude of a block becomes 127. */
static void known_codes(kd_case *c, int variant) {
    kd_shape shape = KD_SHAPE(5, variant ? 160 : 32);
    kd_input(c, A, KD_F32, shape);
    kd_output(c, Y, KD_F16, shape);
    kd_output_codes(c, shape);
    kd_set(c, A, KD_VALUES(-254, 4.5, 7.5, 0));
    kd_pin(c, Q, KD_VALUES(-127, 2, 4, 0));
    kd_pin(c, Q_SCALE, KD_VALUES(2));
}

const kd_op_spec kd_spec_elementwise = {
    .draw = draw,
    .declare = declare,
    .expect = kd_expect_rows,
    .row = row,
    .absent = {[B] = 1},
    .families =
        (const kd_family[]){{"known_results", 4, known_results}, {"known_codes", 2, known_codes}, {0}},
    .model_problems = (const char *const[]){"elementwise rows=512 cols=14336 op=swiglu q=yes",
                                            "elementwise rows=512 cols=4096 out=f16", NULL},
};
