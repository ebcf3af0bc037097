/* A small result is not lost beside 1. */
#include "values/suite.h"

enum { MOST = 20000 };

/* Rows lie along axis 0. */
static const struct {
    int cols, inner;
} shapes[] = {{2, 1}, {3, 8}, {131, 1}, {600, 4}, {4100, 1}, {MOST, 1}};

static float x[MOST], y[MOST], dy[MOST];
static double wanted[MOST];

/* The other values are so low that they add up to exp(-gap), and rise slowly. `tied` of them are as high as
 * the peak. */
static void expect_peak(int device, int shape, int at, float peak, double gap, int tied) {
    const int cols = shapes[shape].cols, inner = shapes[shape].inner;
    double rest = 0;
    for (int col = 0; col < cols; col++) {
        float value = col == at || col < tied ? peak : (float)(peak - gap - log(cols - 1) + 1e-5 * (col - 1));
        rest += col == at ? 0 : exp((double)value - peak);
        for (int i = 0; i < inner; i++)
            x[col * inner + i] = value;
    }
    kd_tensor in = F32(x, cols, inner), out = F32(y, cols, inner);
    for (int i = 0; i < cols * inner; i++)
        wanted[i] = (double)x[i] - peak - log1p(rest);
    kd_softmax_args softmax = {sizeof softmax, &in, &out, .axes = KD_AXIS(0), .algo = KD_SOFTMAX_LOG};
    expect_floats(device, HOST_CALL(softmax, mask, &out, &softmax), wanted, 1e-5, 0);

    out = F32(y, 1, inner);
    for (int i = 0; i < inner; i++)
        wanted[i] = peak + log1p(rest);
    kd_reduce_args reduce = {sizeof reduce, &in, &out, .axes = KD_AXIS(0), .op = KD_REDUCE_LOGSUMEXP};
    expect_floats(device, HOST_CALL(reduce, indices, &out, &reduce), wanted, 1e-5, 0);
}

START_TEST(of_two_values) {
    kd_tensor in = F32(((float[]){20, 0}), 2), out = F32(y, 2);
    kd_softmax_args softmax = {sizeof softmax, &in, &out, .algo = KD_SOFTMAX_LOG};
    expect_floats(_i, HOST_CALL(softmax, mask, &out, &softmax), (double[]){-2.06115362e-9, -20}, 2e-6, 0);

    in = F32(((float[]){0, -20}), 2), out = F32(y, 1);
    kd_reduce_args reduce = {sizeof reduce, &in, &out, .op = KD_REDUCE_LOGSUMEXP};
    expect_floats(_i, HOST_CALL(reduce, indices, &out, &reduce), (double[]){2.06115362e-9}, 2e-6, 0);
}

START_TEST(wherever_the_peak_lies) {
    for (int shape = 0; shape < COUNT(shapes); shape++) {
        expect_peak(_i, shape, 0, 0, 60, 0);
        expect_peak(_i, shape, shapes[shape].cols - 1, 0, shape % 2 ? 3 : 20, 0);
        expect_peak(_i, shape, shapes[shape].cols / 2, 7, 12, shape % 2);
    }
}

START_TEST(in_the_gradient_of_a_confident_prediction) {
    const float logs[] = {-2.06115362e-9f, -1e-4f, -0.03f, -0.04f};
    for (int i = 0; i < COUNT(logs); i++) {
        x[0] = logs[i], x[1] = (float)log(-expm1((double)logs[i]));
        dy[0] = 1, dy[1] = 0;
        kd_tensor in = F32(x, 2), upstream = F32(dy, 2), out = F32(y, 2);
        kd_softmax_backward_args args = {sizeof args, &in, &upstream, &out, .algo = KD_SOFTMAX_LOG};
        expect_floats(_i, HOST_CALL(softmax_backward, dx, &out, &args),
                      (double[]){-expm1((double)x[0]), -exp((double)x[1])}, 1e-5, 0);
    }
}

TCase *small_result_tests(int devices) {
    TCase *tests = tcase_create("small results");
    tcase_add_loop_test(tests, of_two_values, 0, devices);
    tcase_add_loop_test(tests, wherever_the_peak_lies, 0, devices);
    tcase_add_loop_test(tests, in_the_gradient_of_a_confident_prediction, 0, devices);
    return tests;
}
