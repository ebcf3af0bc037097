/* The CPU device as a guest in its host's process: forks, signals, floating-point modes and lack of
 * memory. */
#include "problems.h"

#include <fenv.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

static const char problem[] = "softmax rows=64 cols=1000";

typedef struct background {
    kd_workload *workload;
    atomic_bool stop;
} background;

static void *keep_busy(void *argument) {
    background *work = argument;
    while (!atomic_load(&work->stop))
        kd_workload_run(work->workload, 0, NULL);
    return NULL;
}

static bool child_gets(kd_fixture *f, uint64_t expected, bool then_closes) {
    pid_t child = fork();
    if (child == 0) {
        bool right = kd_workload_rerun(f->workload, NULL) == expected;
        if (then_closes)
            f->api->context_destroy(f->context);
        _exit(!right);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0;
}

START_TEST(a_child_can_run_and_close_the_context) {
    kd_fixture f = kd_fixture_open(kd_test_api(), 4, problem);
    kd_fixture_verify(&f);
    uint64_t expected = kd_workload_digest(f.workload);
    ck_assert(child_gets(&f, expected, true));
    ck_assert(kd_workload_rerun(f.workload, NULL) == expected);
    kd_fixture_close(&f);
}
END_TEST

START_TEST(a_fork_may_come_in_the_middle_of_an_op) {
    kd_fixture f = kd_fixture_open(kd_test_api(), 2, problem);
    uint64_t expected = kd_workload_rerun(f.workload, NULL);
    background work = {0};
    pthread_t thread;
    ck_assert_ok(kd_workload_create(f.api, f.context, problem, 0, &work.workload));
    ck_assert_int_eq(pthread_create(&thread, NULL, keep_busy, &work), 0);
    for (int i = 0; i < 20; i++)
        ck_assert(child_gets(&f, expected, false));
    atomic_store(&work.stop, true);
    pthread_join(thread, NULL);
    kd_workload_destroy(work.workload);
    kd_fixture_close(&f);
}
END_TEST

/* Counts the threads named "kerndial", and those of them that block SIGINT, SIGTERM and SIGUSR1. */
static int count_workers(int *blocking) {
    const unsigned long long wanted = 1 << (SIGINT - 1) | 1 << (SIGTERM - 1) | 1 << (SIGUSR1 - 1);
    glob_t threads;
    ck_assert_int_eq(glob("/proc/self/task/*/status", 0, NULL, &threads), 0);
    int workers = *blocking = 0;
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char text[4096] = "";
        FILE *file = fopen(threads.gl_pathv[i], "r");
        if (!file)
            continue;
        bool is_worker = fread(text, 1, sizeof text - 1, file) && strstr(text, "Name:\tkerndial\n");
        fclose(file);
        const char *mask = strstr(text, "SigBlk:");
        workers += is_worker;
        *blocking += is_worker && mask && (strtoull(mask + strlen("SigBlk:"), NULL, 16) & wanted) == wanted;
    }
    globfree(&threads);
    return workers;
}

/* A joined thread can linger in /proc for a moment. */
static void await_no_workers(void) {
    for (int blocking; count_workers(&blocking);)
        usleep(1000);
}

START_TEST(workers_block_signals_and_end_with_the_context) {
    int blocking;
    sigset_t mask;
    kd_fixture f = kd_fixture_open(kd_test_api(), 4, problem);
    kd_fixture_verify(&f);
    ck_assert_int_eq(count_workers(&blocking), 3);
    ck_assert_int_eq(blocking, 3);
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    ck_assert(!sigismember(&mask, SIGUSR1));
    kd_fixture_close(&f);
    await_no_workers();
}
END_TEST

static void enter_strange_mode(void) {
    feclearexcept(FE_ALL_EXCEPT);
    fesetround(FE_UPWARD);
#ifdef __x86_64__
    _mm_setcsr((_mm_getcsr() | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON) &
               ~(_MM_MASK_INVALID | _MM_MASK_OVERFLOW));
#endif
}

static unsigned mode_now(void) {
#ifdef __x86_64__
    return _mm_getcsr();
#else
    return fegetround() | fetestexcept(FE_ALL_EXCEPT);
#endif
}

/* The tails reach subnormals and overflow on the way, and nearly every step rounds. */
START_TEST(the_hosts_floating_point_mode_neither_matters_nor_changes) {
    enum { COUNT = 1 << 17 };
    static float x[COUNT], y[2][COUNT];
    for (int i = 0; i < COUNT; i++)
        x[i] = i % 2 ? (float)(i % 1000 - 500) / 30 : 1e-40f;
    kd_tensor input = kd_dense(x, KD_F32, 1, (int64_t[]){COUNT});
    for (int strange = 0; strange < 2; strange++) {
        if (strange)
            enter_strange_mode(); /* before the context, so that its threads inherit it */
        kd_context *context;
        kd_context_options options = {.size = sizeof options, .device = "cpu", .threads = 3};
        ck_assert_ok(kd_test_api()->context_create(&options, &context));
        kd_tensor output = kd_dense(y[strange], KD_F32, 1, (int64_t[]){COUNT});
        kd_gelu_args args = {.size = sizeof args, .x = &input, .y = &output, .form = KD_GELU_TANH};
        unsigned before = mode_now();
        kd_status status = kd_test_api()->gelu(context, &args, NULL);
        unsigned after = mode_now();
        fesetenv(FE_DFL_ENV);
        ck_assert_int_eq(status, KD_OK);
        ck_assert_uint_eq(after, before);
        kd_test_api()->context_destroy(context);
    }
    ck_assert_float_gt(y[1][0], 0);
    ck_assert_mem_eq(y[0], y[1], sizeof y[0]);
}
END_TEST

START_TEST(lack_of_memory_is_an_error_that_leaves_no_thread) {
    const kd_api *api = kd_test_api();
    kd_context *context = kd_test_context("cpu", NULL);
    void *memory;
    ck_assert_fails(api->allocate(context, UINT64_MAX, &memory), KD_OUT_OF_MEMORY, "cannot allocate");
    api->context_destroy(context);
    if (*KD_SANITIZE) /* a sanitizer's own mappings exceed any such limit */
        return;
    ck_assert_int_eq(setrlimit(RLIMIT_AS, &(struct rlimit){256 << 20, 256 << 20}), 0);
    kd_context_options options = {.size = sizeof options, .device = "cpu", .threads = 1024};
    ck_assert_fails(api->context_create(&options, &context), KD_OUT_OF_MEMORY, "thread");
    await_no_workers();
}
END_TEST

Suite *kd_suite(void) {
    TCase *tests = tcase_create("guest");
    tcase_add_test(tests, a_child_can_run_and_close_the_context);
    tcase_add_test(tests, a_fork_may_come_in_the_middle_of_an_op);
    tcase_add_test(tests, workers_block_signals_and_end_with_the_context);
    tcase_add_test(tests, the_hosts_floating_point_mode_neither_matters_nor_changes);
    tcase_add_test(tests, lack_of_memory_is_an_error_that_leaves_no_thread);
    Suite *suite = suite_create("cpu guest");
    suite_add_tcase(suite, tests);
    return suite;
}
