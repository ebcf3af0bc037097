/* Runs the AVX-512 and AMX kernels' source on any processor with AVX2. It proves their logic, not their
 * machine code. */
#include "problems.h"

#include <conformance/selftest.h>

static kd_plugin plugin;

static void print_failure(void *user, const char *replay, const char *report) {
    (void)user;
    fprintf(stderr, "%s\n  case: %s\n", report, replay);
}

static bool is_amx(const char *kernel) {
    return strcmp(kernel, "amx") == 0;
}

static bool is_emulated(const char *kernel) {
    return is_amx(kernel) || strstr(kernel, "avx512");
}

/* Those of AVX-512, and those of AMX. */
static void count_emulated_runs(void *runs, const kd_kernel_report *report) {
    if (is_emulated(report->kernel))
        ((int64_t *)runs)[is_amx(report->kernel)] += report->runs;
}

/* The other kernels run too, since every GEMM must give their bits. */
START_TEST(conformance_cases) {
    kd_context *context;
    kd_context_options device = {.size = sizeof device, .device = "cpu", .threads = 1};
    ck_assert_int_eq(plugin.api->context_create(&device, &context), KD_OK);
    int64_t runs[2] = {0};
    kd_selftest_options options = {.effort = KD_EFFORT_QUICK,
                                   .failure = print_failure,
                                   .kernel_done = count_emulated_runs,
                                   .user = runs};
    kd_selftest_result result;
    ck_assert_msg(kd_selftest(plugin.api, context, &options, &result) == KD_OK, "%s", kd_conformance_error());
    ck_assert(result.passed);
    ck_assert_int_gt(runs[0], 0);
    ck_assert_int_gt(runs[1], 0);
    plugin.api->context_destroy(context);
}
END_TEST

START_TEST(large_problems) {
    kd_fixture f = kd_fixture_open(plugin.api, 1, kd_cpu_problems[_i]);
    int runs = 0;
    for (int index = 0; kd_fixture_next_kernel(&f, &index);) {
        if (is_emulated(f.call.kernel)) {
            kd_fixture_verify(&f);
            runs++;
        }
    }
    ck_assert(runs > 0 || strstr("repack sort route", f.op)); /* which are plain C alone */
    kd_fixture_close(&f);
}
END_TEST

Suite *kd_suite(void) {
    if (!__builtin_cpu_supports("avx2"))
        kd_skip_suite("the emulation needs AVX2");
    if (!kd_plugin_open(&plugin, KD_BUILD_DIR "/tests/libkerndial-emulated.so")) {
        fprintf(stderr, "%s\n", plugin.error);
        exit(EXIT_FAILURE);
    }
    TCase *tests = tcase_create("emulated");
    tcase_add_test(tests, conformance_cases);
    tcase_add_loop_test(tests, large_problems, 0, kd_cpu_problem_count);
    Suite *suite = suite_create("avx512 over SIMDe");
    suite_add_tcase(suite, tests);
    return suite;
}
