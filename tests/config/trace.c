/* What a trace records, and that no record is lost between threads, contexts and processes. */
#include "traced.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

START_TEST(each_problem_has_its_count_kernel_and_rule) {
    gemm work = open_gemm();
    ck_assert(issue(&work, 1, 5));
    ck_assert_ok(api->trace_start(work.context, "t"));
    ck_assert(issue(&work, 4, 3) && issue(&work, 2, 12));
    ck_assert_ok(gemm_issue(&work, 2, (kd_call){.kernel = "generic"}));
    ck_assert_ok(gemm_issue(&work, 3, (kd_call){.flags = KD_CALL_DRY_RUN}));
    ck_assert_int_eq(gemm_issue(&work, 3, (kd_call){.kernel = "nope"}), KD_UNKNOWN_NAME);
    kd_choice choice = explain(work.context, "gemm_i8 m=2 n=16 k=64");
    ck_assert(access("t", F_OK));
    ck_assert_ok(api->trace_stop(work.context));
    ck_assert(issue(&work, 1, 5));
    close_gemm(&work);

    *strstr(choice.problem, " compute_units=") = '\0';
    const char *rest = strstr(choice.problem, " n=");
    ck_assert_str_eq(read_text("t"), formatted("# kerndial trace 1\n"
                                               "# device=cpu arch=cpu compute_units=1 dropped=0\n"
                                               "gemm_i8 m=2%s # count=12 kernel=generic rule=1\n"
                                               "gemm_i8 m=4%s # count=3 kernel=generic rule=0\n"
                                               "gemm_i8 m=2%s # count=1 kernel=generic rule=0\n",
                                               rest, rest, rest));
    ck_assert_int_eq(count_entries("."), 2);
}
END_TEST

START_TEST(a_line_replays_on_another_card) {
    gemm work = open_traced("t");
    ck_assert(issue(&work, 4, 1));
    close_gemm(&work);
    kd_context *card = open_context("gfx906", NULL);
    kd_choice choice = explain(card, strstr(read_text("t"), "gemm_i8"));
    ck_assert_has(choice.problem, GEMM_PROBLEM);
    ck_assert_has(choice.problem, "compute_units=60");
    api->context_destroy(card);
    ck_assert_int_eq(occurrences(read_text("t"), "# device="), 1);
}
END_TEST

enum { WORKERS = 4, ROUNDS = 500 };

static void *issue_rounds(void *work) {
    for (int round = 0; round < ROUNDS; round++)
        for (int rows = 1; rows <= GEMM_M; rows++)
            issue(work, rows, 1);
    return NULL;
}

static void expect_all_rounds(void) {
    ck_assert_int_eq(occurrences(read_text("t"), "\n"), 2 + GEMM_M);
    ck_assert_int_eq(occurrences(read_text("t"), formatted("count=%d ", WORKERS * ROUNDS)), GEMM_M);
}

START_TEST(threads_lose_no_call) {
    gemm first = open_traced("t"), work[WORKERS];
    pthread_t threads[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        work[i] = gemm_create(first.context, i);
    for (int i = 0; i < WORKERS; i++)
        ck_assert(!pthread_create(&threads[i], NULL, issue_rounds, &work[i]));
    for (int i = 0; i < WORKERS; i++) {
        pthread_join(threads[i], NULL);
        gemm_destroy(&work[i]);
    }
    close_gemm(&first);
    expect_all_rounds();
}
END_TEST

START_TEST(starting_and_stopping_is_safe_under_load) {
    gemm work = open_gemm();
    pthread_t thread;
    ck_assert(!pthread_create(&thread, NULL, issue_rounds, &work));
    for (int round = 0; round < 20; round++) {
        ck_assert_ok(api->trace_start(work.context, "t"));
        ck_assert_ok(api->trace_stop(work.context));
    }
    pthread_join(thread, NULL);
    close_gemm(&work);
    ck_assert_int_le(count_of(GEMM_PROBLEM), ROUNDS);
    ck_assert_has(read_text("t"), " dropped=0\n");
}
END_TEST

START_TEST(processes_that_share_a_file_lose_no_call) {
    gemm work = open_gemm();
    pid_t children[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        children[i] = fork();
        if (children[i])
            continue;
        for (int write = 0; write < 10; write++) {
            api->trace_start(work.context, "t");
            for (int rows = 1; rows <= GEMM_M; rows++)
                issue(&work, rows, ROUNDS / 10);
            api->trace_stop(work.context);
        }
        _exit(0);
    }
    for (int i = 0; i < WORKERS; i++)
        expect_success(children[i]);
    close_gemm(&work);
    expect_all_rounds();
}
END_TEST

START_TEST(a_killed_server_leaves_its_trace) {
    pid_t server = fork();
    if (!server) {
        gemm work = open_traced("t");
        issue(&work, 4, 7);
        pause();
    }
    AWAIT(count_of(GEMM_PROBLEM) == 7);
    ck_assert(!kill(server, SIGKILL) && waitpid(server, NULL, 0) == server);
    ck_assert_int_eq(count_of(GEMM_PROBLEM), 7);
}
END_TEST

static gemm open_started(void) {
    gemm work = open_gemm();
    ck_assert_ok(api->trace_start(work.context, "t"));
    return work;
}

static bool issue_one_offs(kd_context *context, int64_t first, int count) {
    bool issued = true;
    for (int64_t cols = first; cols < first + count; cols++)
        issued &= issue_empty_gelu(context, cols, 1);
    return issued;
}

static const int one_offs[] = {4096, 50000};

START_TEST(a_hot_shape_that_comes_late_is_counted_and_comes_first) {
    gemm work = open_started();
    ck_assert(issue_one_offs(work.context, 2, one_offs[_i]) && issue_empty_gelu(work.context, 1, 10000));
    ck_assert(issue(&work, GEMM_M, 1));
    close_gemm(&work);
    ck_assert_int_eq(count_of("gelu rows=0 cols=1"), 10000);
    ck_assert_int_eq(count_of(GEMM_PROBLEM), 1);
    ck_assert_has(read_text("t"), formatted(" dropped=%ld\ngelu rows=0 cols=1 ", total_of("dropped=")));
    ck_assert_int_eq(total_of("count=") + total_of("dropped="), one_offs[_i] + 10000 + 1);
    ck_assert_int_eq(total_of("dropped=") > 0, _i);
    ck_assert_int_le(occurrences(read_text("t"), "\ngelu "), 8192);
}
END_TEST

START_TEST(what_is_costly_outlasts_a_flood_of_one_offs) {
    enum { ROUNDS_OF_TEN = 5000 };
    gemm work = open_started();
    static float large[1024][1024];
    kd_tensor x = kd_dense(large, KD_F32, 2, (int64_t[]){1024, 1024});
    ck_assert_ok(api->gelu(work.context, &(kd_gelu_args){sizeof(kd_gelu_args), &x, &x}, NULL));
    bool issued = issue_one_offs(work.context, 1 << 20, 10000);
    for (int round = 0; round < ROUNDS_OF_TEN; round++)
        issued &= issue_one_offs(work.context, 2 + 10 * round, 10) && issue_empty_gelu(work.context, 1, 1);
    ck_assert(issued);
    close_gemm(&work);
    ck_assert_has(read_text("t"), formatted(" dropped=%ld\ngelu rows=0 cols=1 ", total_of("dropped=")));
    ck_assert_int_eq(count_of("gelu rows=0 cols=1"), ROUNDS_OF_TEN);
    ck_assert_int_eq(count_of("gelu rows=1024 cols=1024"), 1);
    ck_assert_int_eq(total_of("count=") + total_of("dropped="), 1 + 10000 + 11 * ROUNDS_OF_TEN);
}
END_TEST

enum { FLOOD = 20000 };

static void *flood(void *context) {
    issue_one_offs(context, 1, FLOOD);
    return NULL;
}

START_TEST(threads_that_evict_each_other_account_for_every_call) {
    gemm work = open_traced("t");
    pthread_t threads[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        ck_assert(!pthread_create(&threads[i], NULL, flood, work.context));
    for (int i = 0; i < WORKERS; i++)
        pthread_join(threads[i], NULL);
    close_gemm(&work);
    ck_assert_int_eq(total_of("count=") + total_of("dropped="), (long)WORKERS * FLOOD);
    for (int calls = WORKERS + 1; calls <= 2 * WORKERS; calls++)
        ck_assert_int_eq(occurrences(read_text("t"), formatted("count=%d ", calls)), 0);
}
END_TEST

START_TEST(a_forked_worker_leaves_its_calls_however_it_ends) {
    gemm work = open_started();
    ck_assert(issue(&work, GEMM_M, 1000));
    for (int calls = 1; calls <= 100; calls *= 10) {
        pid_t worker = fork();
        if (!worker) {
            issue(&work, GEMM_M, calls);
            if (calls == 1)
                exit(0);
            if (calls == 10)
                raise(SIGKILL);
            _exit(0);
        }
        ck_assert_int_eq(waitpid(worker, NULL, 0), worker);
    }
    close_gemm(&work);
    ck_assert_int_eq(count_of(GEMM_PROBLEM), 1111);
}
END_TEST

START_TEST(a_worker_killed_while_it_writes_loses_no_call) {
    write_text("t", HEADER);
    gemm work = open_started();
    ck_assert(issue(&work, GEMM_M, 5));
    int file = open("t", O_RDWR);
    ck_assert(!flock(file, LOCK_EX));
    pid_t worker = fork();
    if (!worker)
        _exit(api->trace_stop(work.context));
    pause_ms(200); /* by now it waits for the file, unless the machine is so busy that it has yet to begin */
    ck_assert(!kill(worker, SIGKILL) && waitpid(worker, NULL, 0) == worker && !close(file));
    close_gemm(&work);
    ck_assert_int_eq(count_of(GEMM_PROBLEM), 5);
}
END_TEST

static atomic_bool forking_is_over;

static void *trace_in_batches(void *context) {
    for (int batch = 0; batch < 40; batch++) {
        api->trace_start(context, "t");
        issue_one_offs(context, 1 + 100 * batch, 100);
        api->trace_stop(context);
    }
    atomic_store(&forking_is_over, true);
    return NULL;
}

START_TEST(children_that_fork_and_exit_tear_nothing) {
    gemm work = open_gemm();
    pthread_t thread;
    ck_assert(!pthread_create(&thread, NULL, trace_in_batches, work.context));
    while (!atomic_load(&forking_is_over)) {
        pid_t child = fork();
        if (!child)
            exit(0);
        waitpid(child, NULL, 0);
    }
    pthread_join(thread, NULL);
    close_gemm(&work);
    ck_assert_int_eq(occurrences(read_text("t"), "\n"), 2 + 4000);
    ck_assert_int_eq(occurrences(read_text("t"), "\ngelu rows=0 cols="), 4000);
    ck_assert_int_eq(total_of("count="), 4000);
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite;
    TCase *tests = new_suite("config-trace", &suite);
    tcase_add_test(tests, each_problem_has_its_count_kernel_and_rule);
    tcase_add_test(tests, a_line_replays_on_another_card);
    tcase_add_test(tests, threads_lose_no_call);
    tcase_add_test(tests, starting_and_stopping_is_safe_under_load);
    tcase_add_test(tests, processes_that_share_a_file_lose_no_call);
    tcase_add_test(tests, a_killed_server_leaves_its_trace);
    tcase_add_loop_test(tests, a_hot_shape_that_comes_late_is_counted_and_comes_first, 0, COUNT(one_offs));
    tcase_add_test(tests, what_is_costly_outlasts_a_flood_of_one_offs);
    tcase_add_test(tests, threads_that_evict_each_other_account_for_every_call);
    tcase_add_test(tests, a_forked_worker_leaves_its_calls_however_it_ends);
    if (!strstr(KD_SANITIZE, "thread")) /* which misses that a timed lock can take over from a dead owner */
        tcase_add_test(tests, a_worker_killed_while_it_writes_loses_no_call);
    if (!*KD_SANITIZE) /* whose own locks may be held at the fork, and whose leak check runs at each exit */
        tcase_add_test(tests, children_that_fork_and_exit_tear_nothing);
    return suite;
}
