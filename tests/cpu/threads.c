/* The CPU device's threads: how many there are, and that results do not depend on them. */
#include "problems.h"

#include <glob.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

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
    for (int i = 0; i < 100; i++) {
        const kd_call call = {.size = sizeof call, .threads = i % 5};
        self->wrong += kd_workload_rerun(self->workload, &call) != self->expected;
    }
    return NULL;
}

START_TEST(callers_share_a_context) {
    static const char problem[] = "softmax rows=64 cols=1000 dtype=f16";
    kd_fixture f = kd_fixture_open(kd_test_api(), 4, problem);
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

/* Counts the workers that have had at least so many minor page faults. */
static int workers_with_faults(long least) {
    glob_t threads;
    ck_assert_int_eq(glob("/proc/self/task/*/stat", 0, NULL, &threads), 0);
    int workers = 0;
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char faults[24];
        FILE *file = fopen(threads.gl_pathv[i], "r");
        ck_assert_ptr_nonnull(file);
        if (fscanf(file, "%*s (kerndial) %*s %*s %*s %*s %*s %*s %*s %23s", faults) == 1)
            workers += strtol(faults, NULL, 10) >= least;
        fclose(file);
    }
    globfree(&threads);
    return workers;
}

/* A thread that takes a task is the first to touch that task's many pages. */
START_TEST(a_call_and_its_graph_keep_to_their_threads) {
    enum { FLOATS = 1 << 22, FAULTS = 200, THREADS = 6, ALLOWED = 2 };
    const kd_api *api = kd_test_api();
    kd_context *context;
    ck_assert_ok(create(THREADS, &context));
    void *x = mmap(NULL, FLOATS * sizeof(float), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(x, FLOATS * sizeof(float), MADV_NOHUGEPAGE);
    const kd_tensor tensor = kd_dense(x, KD_F32, 1, (int64_t[]){FLOATS});
    const kd_gelu_args args = {.size = sizeof args, .x = &tensor, .y = &tensor};
    kd_call call = {.size = sizeof call, .threads = ALLOWED};
    kd_graph *graph;
    ck_assert_ok(api->stream_create(context, &call.stream));
    ck_assert_ok(api->capture_begin(context, call.stream));
    ck_assert_ok(api->gelu(context, &args, &call));
    ck_assert_ok(api->capture_end(context, call.stream, &graph));
    for (int turn = 0; turn < 4; turn++) {
        ck_assert_ok(turn % 2 ? api->gelu(context, &args, &call) : api->graph_launch(context, graph, NULL));
        madvise(x, FLOATS * sizeof(float), MADV_DONTNEED);
    }
    ck_assert_int_le(workers_with_faults(FAULTS), ALLOWED - 1);

    call.threads = THREADS + 1;
    while (workers_with_faults(FAULTS) < THREADS - 1) { /* the others come back */
        ck_assert_ok(api->gelu(context, &args, &call));
        madvise(x, FLOATS * sizeof(float), MADV_DONTNEED);
    }
    call.threads = -1;
    ck_assert_fails(api->gelu(context, &args, &call), KD_INVALID_ARGUMENT, "call.threads");
    api->graph_destroy(context, graph);
    api->stream_destroy(context, call.stream);
    api->context_destroy(context);
}
END_TEST

START_TEST(bad_settings_are_refused) {
    kd_context *context;
    ck_assert_fails(create(1025, &context), KD_INVALID_ARGUMENT, "threads is 1025");
    setenv("KERNDIAL_THREADS", "many", 1);
    ck_assert_fails(create(0, &context), KD_INVALID_ARGUMENT, "KERNDIAL_THREADS is 'many'");
    setenv("KERNDIAL_CPU_FEATURES", "sse", 1);
    ck_assert_fails(create(1, &context), KD_UNKNOWN_NAME, "choose generic, avx2, avx512 or amx");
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
    setenv("KERNDIAL_CPU_FEATURES", "amx", 0);
    TCase *tests = tcase_create("threads");
    tcase_add_loop_test(tests, every_kernel_is_right_with_the_same_bits_at_any_thread_count, 0,
                        kd_cpu_problem_count);
    tcase_add_test(tests, callers_share_a_context);
    tcase_add_test(tests, the_count_comes_from_the_option_then_the_environment_then_the_affinity);
    tcase_add_test(tests, a_call_and_its_graph_keep_to_their_threads);
    tcase_add_test(tests, bad_settings_are_refused);
    tcase_add_test(tests, a_feature_cap_leaves_the_generic_kernel);
    Suite *suite = suite_create("cpu threads");
    suite_add_tcase(suite, tests);
    return suite;
}
