/* The conformance cases, an op at a time, on the device that KD_TEST_DEVICE names. */
#include "catalog.h"
#include "support/suite.h"

#include <conformance/selftest.h>
#include <inttypes.h>

static const char *device(void) {
    const char *name = getenv("KD_TEST_DEVICE");
    return name ? name : "cpu";
}

static void print_failure(void *user, const char *replay, const char *report) {
    (void)user;
    fprintf(stderr, "%s\n  again: conform %s replay=%s\n", report, device(), replay);
}

static void print_if_idle(void *user, const kd_kernel_report *report) {
    (void)user;
    if (report->runs == 0)
        fprintf(stderr, "%s on %s accepted no case\n", report->op, report->kernel);
}

static kd_selftest_result passing_selftest(kd_selftest_options options) {
    options.failure = print_failure;
    options.kernel_done = options.part == KD_PART_FIXED ? NULL : print_if_idle;
    kd_context *context = kd_test_context(device(), NULL);
    kd_selftest_result result;
    kd_status status = kd_selftest(kd_test_api(), context, &options, &result);
    kd_test_api()->context_destroy(context);
    ck_assert_msg(status == KD_OK, "%s", kd_conformance_error());
    ck_assert_msg(result.passed, "%" PRId64 " of %" PRId64 " runs failed, and %d kernels never ran",
                  result.failures, result.runs, result.kernels_never_run);
    return result;
}

static bool simulated(void) {
    return strncmp(device(), "sim:", 4) == 0;
}

START_TEST(fixed_cases) {
    passing_selftest((kd_selftest_options){.part = KD_PART_FIXED, .op = kd_ops[_i]->name});
}
END_TEST

/* The two of the simulator's heavy cases that matter most: a mean of two million, and a Llama 3 decode
 * step. */
START_TEST(full_size_cases) {
    const char *name = _i ? "gemm_i8/decode_models/6" : "reduce/long_sums/0";
    passing_selftest((kd_selftest_options){.part = KD_PART_FIXED, .replay = name});
}
END_TEST

START_TEST(graph_replay) {
    kd_context *context = kd_test_context(device(), NULL);
    kd_selftest_result result;
    kd_selftest_options options = {.replay = "graph", .failure = print_failure};
    kd_status status = kd_selftest(kd_test_api(), context, &options, &result);
    kd_test_api()->context_destroy(context);
    bool may_lack_graphs = strncmp(device(), "hip:", 4) == 0; /* as HIP does before 5.5 */
    ck_assert_msg(result.passed || (status == KD_UNSUPPORTED && may_lack_graphs), "%s",
                  kd_conformance_error());
}
END_TEST

START_TEST(random_cases) {
    passing_selftest((kd_selftest_options){
        .effort = KD_EFFORT_QUICK, .part = KD_PART_RANDOM, .cases = simulated() ? 250 : 3000});
}
END_TEST

START_TEST(long_run) {
    kd_selftest_result result = passing_selftest((kd_selftest_options){.effort = KD_EFFORT_LONG, .seed = 1});
    printf("%s: %" PRId64 " cases, %" PRId64 " runs\n", device(), result.cases, result.runs);
}
END_TEST

static void skip_without_card(void) {
    kd_context *context = NULL;
    kd_context_options options = {.size = sizeof options, .device = device()};
    if (kd_test_api()->context_create(&options, &context) == KD_NO_DEVICE)
        kd_skip_suite(kd_test_api()->last_error());
    kd_test_api()->context_destroy(context);
}

Suite *kd_suite(void) {
    if (!simulated() && strcmp(device(), "cpu") != 0) {
        setenv("CK_FORK", "no", 1); /* a GPU runtime does not survive a fork */
        skip_without_card();
    }
    TCase *tests = tcase_create("kernels");
    if (getenv("KD_TEST_LONG")) {
        tcase_set_timeout(tests, 0);
        tcase_add_test(tests, long_run);
    } else {
        for (int op = 0; op < KD_OP_COUNT; op++)
            if (kd_op_specs[op]->families)
                tcase_add_loop_test(tests, fixed_cases, op, op + 1);
        if (simulated())
            tcase_add_loop_test(tests, full_size_cases, 0, 2);
        tcase_add_test(tests, graph_replay);
        tcase_add_test(tests, random_cases);
    }
    Suite *suite = suite_create(device());
    suite_add_tcase(suite, tests);
    return suite;
}
