/* Nothing is flushed to 0, or to infinity, before a product that brings it back into range. */
#include "values/suite.h"

enum { COUNT_OF = 96, LONG_ROW = 20000 };

static float x[LONG_ROW], factors[COUNT_OF], y[LONG_ROW];
static double wanted[LONG_ROW];

static void expect_elementwise(int device, int32_t op, float a, float b, float alpha, double value) {
    for (int i = 0; i < COUNT_OF; i++)
        x[i] = a, factors[i] = b, wanted[i] = value;
    kd_tensor in = F32(x, COUNT_OF), other = F32(factors, COUNT_OF), out = F32(y, COUNT_OF);
    kd_elementwise_args args = {sizeof args, &in, &other, &out, .alpha = &alpha, .op = op};
    expect_floats(device, HOST_CALL(elementwise, q_scale, &out, &args), wanted, 2e-5, 0);
}

START_TEST(elementwise) {
    expect_elementwise(_i, KD_ELEMENTWISE_SWIGLU, -90, 1e30f, 1, -7.37461136e-8);
    expect_elementwise(_i, KD_ELEMENTWISE_SWIGLU, -90, 1, 1, -7.37461136e-38);
    expect_elementwise(_i, KD_ELEMENTWISE_SWIGLU, -150, 1e-5f, 1e38f, -150 * exp(-150) * 1e33);
    expect_elementwise(_i, KD_ELEMENTWISE_SWIGLU, 1e30f, 1e30f, 1e-30f, 1e30);
    expect_elementwise(_i, KD_ELEMENTWISE_MUL, 1e-30f, 1e-30f, 1e30f, 1e-30);
    expect_elementwise(_i, KD_ELEMENTWISE_MUL, 1e30f, -1e30f, 1e-30f, -1e30);
    expect_elementwise(_i, KD_ELEMENTWISE_ADD, 3e38f, 3e38f, 0.25f, 1.5e38);
}

/* gelu or its slope, for v < 0. */
static double negative_gelu(int32_t form, bool slope, double v) {
    if (form == KD_GELU_ERF) {
        double mass = erfc(-v * M_SQRT1_2) / 2;
        return slope ? mass + v * exp(-v * v / 2) / sqrt(2 * M_PI) : v * mass;
    }
    double linear = form == KD_GELU_TANH ? 2 * sqrt(M_2_PI) : 1.702,
           cubic = form == KD_GELU_TANH ? linear * 0.044715 : 0;
    double mass = 1 / (1 + exp(-v * (linear + cubic * v * v)));
    return slope ? mass + v * mass * (1 - mass) * (linear + 3 * cubic * v * v) : v * mass;
}

START_TEST(gelu_and_its_slope) {
    const float lowest[] = {[KD_GELU_ERF] = -18, [KD_GELU_TANH] = -12.5f, [KD_GELU_QUICK] = -95},
                large = 1e36f;
    kd_tensor in = F32(x, COUNT_OF), other = F32(factors, COUNT_OF), out = F32(y, COUNT_OF);
    for (int32_t form = 0; form < COUNT(lowest); form++) {
        for (int i = 0; i < COUNT_OF; i++) {
            x[i] = -3 + (lowest[form] + 3) * (float)i / COUNT_OF;
            factors[i] = large;
            wanted[i] = negative_gelu(form, false, x[i]) * large;
        }
        kd_gelu_args gated = {sizeof gated, &in, &out, &other, .form = form};
        kd_gelu_args scaled = {sizeof scaled, &in, &out, .alpha = &large, .form = form};
        expect_floats(_i, HOST_CALL(gelu, gate, &out, &gated), wanted, 1e-4, 0);
        expect_floats(_i, HOST_CALL(gelu, gate, &out, &scaled), wanted, 1e-4, 0);

        for (int i = 0; i < COUNT_OF; i++)
            wanted[i] = negative_gelu(form, true, x[i]) * large;
        kd_gelu_backward_args backward = {sizeof backward, &in, &other, &out, .form = form};
        expect_floats(_i, HOST_CALL(gelu_backward, dx, &out, &backward), wanted, 1e-4, 0);
    }
}

START_TEST(softmax) {
    const int lengths[] = {2, 131, 4100, LONG_ROW};
    for (int which = 0; which < COUNT(lengths); which++) {
        const int cols = lengths[which];
        const float alpha = which % 2 ? -1e30f : 1e30f;
        for (int i = 0; i < cols; i++) {
            x[i] = i ? -88 - (float)(i - 1) * 60 / (float)cols : 0;
            wanted[i] = exp((double)x[i]) * alpha;
        }
        kd_tensor in = F32(x, cols), out = F32(y, cols);
        kd_softmax_args args = {sizeof args, &in, &out, .alpha = &alpha};
        expect_floats(_i, HOST_CALL(softmax, mask, &out, &args), wanted, 2e-5, 0);
        if (cols == 2)
            ck_assert_float_eq_tol(y[1], 6.0546e-9f, 1e-12f);
    }
}

START_TEST(softmax_backward) {
    const float large = 1e30f;
    kd_tensor logs = F32(((float[]){0, -100}), 2), dy = F32(((float[]){large, 0}), 2), out = F32(y, 2);
    kd_softmax_backward_args args = {sizeof args, &logs, &dy, &out, .algo = KD_SOFTMAX_LOG};
    expect_floats(_i, HOST_CALL(softmax_backward, dx, &out, &args), (double[]){0, -exp(-100) * 1e30}, 2e-5,
                  0);
    dy = F32(((float[]){1, 0}), 2);
    args.alpha = &large;
    expect_floats(_i, HOST_CALL(softmax_backward, dx, &out, &args), (double[]){0, -exp(-100) * 1e30}, 2e-5,
                  0);

    kd_tensor probabilities = F32(((float[]){1, 1e-30f}), 2);
    dy = F32(((float[]){1e-30f, 0}), 2);
    args = (kd_softmax_backward_args){sizeof args, &probabilities, &dy, &out, &large};
    expect_floats(_i, HOST_CALL(softmax_backward, dx, &out, &args), (double[]){0, -1e-30}, 2e-5, 0);
}

START_TEST(reduce) {
    static const struct {
        int32_t op;
        float x, alpha;
        double value;
    } cases[] = {{KD_REDUCE_SUMSQ, 1e-30f, 1e30f, 2e-30},          {KD_REDUCE_SUMSQ, 1e30f, 1e-30f, 2e30},
                 {KD_REDUCE_PROD, 1e-30f, 1e30f, 1e-30},           {KD_REDUCE_PROD, 1e30f, -1e-30f, -1e30},
                 {KD_REDUCE_NORM2, 3e38f, 0.5f, 3e38 * M_SQRT1_2}, {KD_REDUCE_SUM, 3e38f, 0.25f, 1.5e38}};
    for (int i = 0; i < COUNT(cases); i++) {
        x[0] = x[1] = cases[i].x;
        kd_tensor in = F32(x, 2), out = F32(y, 1);
        kd_reduce_args args = {sizeof args, &in, &out, .alpha = &cases[i].alpha, .op = cases[i].op};
        expect_floats(_i, HOST_CALL(reduce, indices, &out, &args), &cases[i].value, 2e-6, 0);
    }
}

TCase *product_tests(int devices) {
    TCase *tests = tcase_create("products");
    tcase_add_loop_test(tests, elementwise, 0, devices);
    tcase_add_loop_test(tests, gelu_and_its_slope, 0, devices);
    tcase_add_loop_test(tests, softmax, 0, devices);
    tcase_add_loop_test(tests, softmax_backward, 0, devices);
    tcase_add_loop_test(tests, reduce, 0, devices);
    return tests;
}
