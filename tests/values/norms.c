/* norm's mean is exact, and its squares stay in range. */
#include "values/suite.h"

enum { MOST_COLS = 9001 };

static const int lengths[] = {2, 24, 768, 4099, MOST_COLS};
static float x[MOST_COLS], y[MOST_COLS];
static double wanted[MOST_COLS];

static void expect_wanted(int device, int32_t kind, int cols, float eps, double absolute) {
    kd_tensor in = F32(x, cols), out = F32(y, cols);
    kd_norm_args args = {sizeof args, &in, &out, .eps = eps, .kind = kind};
    expect_floats(device, HOST_CALL(norm, q_scale, &out, &args), wanted, 2e-6, absolute);
}

static void expect_norm(int device, int32_t kind, int cols, float eps) {
    double mean = 0, variance = 0;
    for (int i = 0; kind == KD_NORM_LAYER && i < cols; i++)
        mean += x[i];
    mean /= cols;
    for (int i = 0; i < cols; i++)
        variance += (x[i] - mean) * (x[i] - mean) / cols;
    for (int i = 0; i < cols; i++)
        wanted[i] = (x[i] - mean) / sqrt(variance + eps);
    expect_wanted(device, kind, cols, eps,
                  kind == KD_NORM_LAYER ? 1e-6 * sqrt(variance / (variance + eps)) : 0);
}

START_TEST(a_constant_row_has_no_deviation) {
    const float constants[] = {1500.7f, -3.3e38f, 1e-30f, 0};
    memset(wanted, 0, sizeof wanted);
    for (int which = 0; which < COUNT(constants) * COUNT(lengths); which++) {
        for (int i = 0; i < MOST_COLS; i++)
            x[i] = constants[which % COUNT(constants)];
        expect_wanted(_i, KD_NORM_LAYER, lengths[which / COUNT(constants)], which % 3 == 0 ? 0 : 1e-12f, 0);
    }
    expect_wanted(_i, KD_NORM_RMS, 24, 0, 0); /* the last constant was 0 */
}

START_TEST(a_large_mean_leaves_small_deviations) {
    for (int i = 0; i < MOST_COLS; i++)
        x[i] = (float)(5000 + 0.002 * (i % 24));
    expect_norm(_i, KD_NORM_LAYER, 24, 1e-5f);
    ck_assert_float_eq_tol(y[0], -1.6164f, 1e-4f);
    for (int i = 0; i < COUNT(lengths); i++)
        expect_norm(_i, KD_NORM_LAYER, lengths[i], 1e-5f);

    for (int i = 0; i < MOST_COLS; i++)
        x[i] = i == 1 ? nextafterf(1500.7f, INFINITY) : 1500.7f;
    expect_norm(_i, KD_NORM_LAYER, 768, 0);
}

START_TEST(squares_may_leave_the_range) {
    const float units[] = {1e19f, 1e-25f, 8e37f, 0x1p-145f};
    for (int which = 0; which < COUNT(units); which++) {
        for (int i = 0; i < MOST_COLS; i++)
            x[i] = (i % 2 ? -4.0f : 3.0f) * units[which];
        wanted[0] = 0.84852814, wanted[1] = -1.13137085;
        expect_wanted(_i, KD_NORM_RMS, 2, 0, 0);
        expect_norm(_i, KD_NORM_RMS, lengths[which + 1], 0);
        expect_norm(_i, KD_NORM_LAYER, lengths[which + 1], 0);
        if (units[which] > 1e-30f)
            expect_norm(_i, KD_NORM_RMS, 24, 1e-5f);
    }
}

TCase *norm_tests(int devices) {
    TCase *tests = tcase_create("norms");
    tcase_add_loop_test(tests, a_constant_row_has_no_deviation, 0, devices);
    tcase_add_loop_test(tests, a_large_mean_leaves_small_deviations, 0, devices);
    tcase_add_loop_test(tests, squares_may_leave_the_range, 0, devices);
    return tests;
}
