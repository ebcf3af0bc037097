/* The CPU device's threads: how many there are, and that results do not depend on them. */
#include "problems.h"

#include <pthread.h>
#include <sched.h>

START_TEST(every_kernel_is_right_with_the_same_bits_at_any_thread_count) {
    kd_fixture one = kd_fixture_open(kd_test_api(), 1, kd_cpu_problems[_i]);
    kd_fixture many = kd_fixture_open(kd_test_api(), 3 + _i % 5, kd_cpu_problems[_i]);
    for (int index = 0; kd_fixture_next_kernel(&many, &index);) {
        one.call.kernel = many.call.kernel;
        kd_fixture_verify(&many);
        ck_assert_msg(kd_workload_rerun(one.workload, &one.call) ==
                          kd_workload_rerun(many.workload, &many.call),
                      "%s on %s", kd_cpu_problems[_i], one.call.kernel);
    }
    ck_assert_ptr_nonnull(one.call.kernel);
    kd_fixture_close(&one);
    kd_fixture_close(&many);
}
END_TEST

typedef struct caller {
    pthread_t thread;
    kd_workload *workload;
    uint64_t expected;
    int wrong;
} caller;

static void *call_often(void *argument) {
    caller *self = argument;
    for (int i = 0; i < 100; i++)
        self->wrong += kd_workload_rerun(self->workload, NULL) != self->expected;
    return NULL;
}

START_TEST(callers_share_a_context) {
    static const char problem[] = "softmax rows=64 cols=1000 dtype=f16";
    kd_fixture f = kd_fixture_open(kd_test_api(), 3, problem);
    kd_fixture_verify(&f);
    caller callers[5];
    for (int i = 0; i < 5; i++) {
        callers[i] = (caller){.expected = kd_workload_rerun(f.workload, NULL)};
        ck_assert_ok(kd_workload_create(f.api, f.context, problem, 0, &callers[i].workload));
        ck_assert_int_eq(pthread_create(&callers[i].thread, NULL, call_often, &callers[i]), 0);
    }
    for (int i = 0; i < 5; i++) {
        pthread_join(callers[i].thread, NULL);
        ck_assert_int_eq(callers[i].wrong, 0);
        kd_workload_destroy(callers[i].workload);
    }
    kd_fixture_close(&f);
}
END_TEST

static kd_status create(int threads, kd_context **context) {
    kd_context_options options = {.size = sizeof options, .device = "cpu", .threads = threads};
    return kd_test_api()->context_create(&options, context);
}

static int threads_given(int asked) {
    kd_context *context;
    kd_device_info info = {.size = sizeof info};
    ck_assert_ok(create(asked, &context));
    ck_assert_ok(kd_test_api()->context_device(context, &info));
    kd_test_api()->context_destroy(context);
    return info.compute_units;
}

START_TEST(the_count_comes_from_the_option_then_the_environment_then_the_affinity) {
    cpu_set_t one_core;
    CPU_ZERO(&one_core);
    CPU_SET(sched_getcpu(), &one_core);
    ck_assert_int_eq(sched_setaffinity(0, sizeof one_core, &one_core), 0);
    ck_assert_int_eq(threads_given(0), 1);
    setenv("KERNDIAL_THREADS", "5", 1);
    ck_assert_int_eq(threads_given(0), 5);
    ck_assert_int_eq(threads_given(3), 3);
}
END_TEST

START_TEST(bad_settings_are_refused) {
    kd_context *context;
    ck_assert_fails(create(1025, &context), KD_INVALID_ARGUMENT, "threads is 1025");
    setenv("KERNDIAL_THREADS", "many", 1);
    ck_assert_fails(create(0, &context), KD_INVALID_ARGUMENT, "KERNDIAL_THREADS is 'many'");
    setenv("KERNDIAL_CPU_FEATURES", "sse", 1);
    ck_assert_fails(create(1, &context), KD_UNKNOWN_NAME, "choose generic, avx2 or avx512");
}
END_TEST

START_TEST(a_feature_cap_leaves_the_generic_kernel) {
    setenv("KERNDIAL_CPU_FEATURES", "generic", 1);
    kd_fixture f = kd_fixture_open(kd_test_api(), 1, "gemm_i8 m=2 n=40 k=64");
    kd_choice choice = {.size = sizeof choice};
    f.call.choice = &choice;
    kd_fixture_verify(&f);
    ck_assert_str_eq(choice.kernel, "generic");
    f.call.kernel = "avx2_tiled";
    ck_assert_int_eq(kd_workload_run(f.workload, 0, &f.call), KD_UNSUPPORTED);
    kd_fixture_close(&f);
}
END_TEST

Suite *kd_suite(void) {
    TCase *tests = tcase_create("threads");
    tcase_add_loop_test(tests, every_kernel_is_right_with_the_same_bits_at_any_thread_count, 0,
                        kd_cpu_problem_count);
    tcase_add_test(tests, callers_share_a_context);
    tcase_add_test(tests, the_count_comes_from_the_option_then_the_environment_then_the_affinity);
    tcase_add_test(tests, bad_settings_are_refused);
    tcase_add_test(tests, a_feature_cap_leaves_the_generic_kernel);
    Suite *suite = suite_create("cpu threads");
    suite_add_tcase(suite, tests);
    return suite;
}
