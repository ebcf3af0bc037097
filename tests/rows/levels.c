/* A kernel library once gave wrong GELU at some optimisation levels only, so each is built and run here. */
#include "arch/convert.h"
#include "rows/points.h"
#include "rows/suite.h"

#include <math.h>

static const char *const targets[] = {"gfx942", "gfx950", "gfx1201"};
static const char levels[] = "123sz";

enum { LEVELS = sizeof levels - 1 };

static double reference(double x) {
    return x / (1 + exp(-2 * sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

static points run(int index, const points *x) {
    const char *target = targets[index / LEVELS];
    char path[1024];
    snprintf(path, sizeof path, "%s/%s-O%c.co", KD_LEVEL_MODULES, target, levels[index % LEVELS]);
    use_target(target);
    hipFunction_t kernel = load_kernel(path, "tanh_gelu");
    void *memory;
    points y;
    ck_assert_hip(hipMalloc(&memory, sizeof y));
    ck_assert_hip(hipMemcpy(memory, x, sizeof y, hipMemcpyDefault));
    ck_assert_hip(hipModuleLaunchKernel(kernel, 1, 1, 1, POINTS, 1, 1, 0, NULL, (void *[]){&memory}, NULL));
    ck_assert_hip(hipMemcpy(&y, memory, sizeof y, hipMemcpyDefault));
    return y;
}

START_TEST(tanh_gelu_is_right_from_minus_8_to_8) {
    points x;
    for (int i = 0; i < POINTS; i++) {
        x.single[i] = -8 + 16.0f * i / (POINTS - 1);
        x.paired[i][0] = x.paired[POINTS - 1 - i][1] = kd_to_f16(x.single[i]);
    }
    points y = run(_i, &x);
    for (int i = 0; i < POINTS; i++) {
        ck_assert_double_le(fabs(y.single[i] - reference(x.single[i])), 1e-6);
        for (int half = 0; half < 2; half++) {
            double expected = reference(kd_from_f16(x.paired[i][half]));
            double last_place = fmax(ldexp(1, ilogb(expected) - 10), 0x1p-24);
            ck_assert_double_le(fabs(kd_from_f16(y.paired[i][half]) - expected), last_place);
        }
    }
}
END_TEST

START_TEST(tanh_gelu_is_right_where_it_once_broke) {
    points x = {{0.9725494384765625f}};
    ck_assert_double_eq_tol(run(_i, &x).single[0], 0.8115578, 1e-6);
}
END_TEST

void add_level_tests(Suite *suite) {
    TCase *tests = tcase_create("levels");
    for (int target = 0; target < COUNT(targets); target++) {
        if (!kd_is_built(targets[target]))
            continue;
        tcase_add_loop_test(tests, tanh_gelu_is_right_from_minus_8_to_8, target * LEVELS,
                            (target + 1) * LEVELS);
        tcase_add_loop_test(tests, tanh_gelu_is_right_where_it_once_broke, target * LEVELS,
                            (target + 1) * LEVELS);
    }
    suite_add_tcase(suite, tests);
}
