/* What a trace records, and that no record is lost between threads, contexts and processes. */
#include "gemm.h"

#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static gemm open_gemm(void) {
    write_text("c.yaml", GEMM_RULES("cpu") "    - {when: {m: {max: 2}}, use: generic}\n");
    return gemm_create(open_context("cpu", "c.yaml"), 1);
}

static gemm open_traced(const char *path) {
    setenv("KERNDIAL_TRACE", path, 1);
    return open_gemm();
}

static void close_gemm(gemm *work) {
    gemm_destroy(work);
    api->context_destroy(work->context);
}

static bool issue(gemm *work, int rows, int calls) {
    bool issued = true;
    while (calls--)
        issued &= gemm_issue(work, rows, (kd_call){0}) == KD_OK;
    return issued;
}

/* The count on the first line of the file "t" that starts with `problem`; 0 if there is none. */
static long count_of(const char *problem) {
    const char *line = strstr(read_text("t"), formatted("\n%s ", problem));
    return line ? strtol(strstr(line, "count=") + strlen("count="), NULL, 10) : 0;
}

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
                                               "gemm_i8 m=2%s # count=1 kernel=generic rule=0\n"
                                               "gemm_i8 m=2%s # count=12 kernel=generic rule=1\n"
                                               "gemm_i8 m=4%s # count=3 kernel=generic rule=0\n",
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

START_TEST(a_full_op_says_what_it_dropped_and_crowds_out_no_other) {
    gemm work = open_traced("t");
    bool issued = true;
    for (int64_t cols = 1; cols <= 4096 + 100; cols++) {
        kd_tensor empty = kd_dense(NULL, KD_F32, 2, (int64_t[]){0, cols});
        issued &=
            api->gelu(work.context, &(kd_gelu_args){sizeof(kd_gelu_args), &empty, &empty}, NULL) == KD_OK;
    }
    ck_assert(issued && issue(&work, 4, 1));
    close_gemm(&work);
    ck_assert_int_eq(occurrences(read_text("t"), "\ngelu "), 4096);
    ck_assert_has(read_text("t"), " dropped=100\n");
    ck_assert_int_eq(count_of(GEMM_PROBLEM), 1);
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

START_TEST(contexts_add_to_what_the_file_holds) {
    write_text("real", "# kerndial trace 1\r\n# device=hip:0 arch=gfx906 compute_units=60 dropped=7\r\n"
                       "softmax rows=1 cols=2 # count=9 kernel=generic rule=0\r\nsoftmax rows=5 cols=5");
    ck_assert(!symlink("real", "t") && !chmod("real", 0640));
    gemm first = open_traced("t"), second = open_traced("t");
    ck_assert(issue(&first, 4, 2) && issue(&second, 4, 3));
    close_gemm(&first);
    close_gemm(&second);
    ck_assert_int_eq(count_of(GEMM_PROBLEM), 5);
    ck_assert_has(read_text("real"),
                  "count=5 kernel=generic rule=0\n"
                  "# device=hip:0 arch=gfx906 compute_units=60 dropped=7\n"
                  "softmax rows=1 cols=2 # count=9 kernel=generic rule=0\nsoftmax rows=5 cols=5\n");
    struct stat status;
    ck_assert(!stat("real", &status) && (status.st_mode & 0777) == 0640);
}
END_TEST

START_TEST(a_child_that_exits_writes_its_own_calls_only) {
    gemm work = open_gemm();
    ck_assert_ok(api->trace_start(work.context, "t"));
    ck_assert(issue(&work, 4, 10));
    pid_t child = fork();
    if (!child)
        exit(!issue(&work, 4, 1));
    expect_success(child);
    ck_assert_int_eq(count_of(GEMM_PROBLEM), 1);
    close_gemm(&work);
    ck_assert_int_eq(count_of(GEMM_PROBLEM), 11);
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

START_TEST(a_failed_write_changes_nothing_and_can_be_repeated) {
    static const char old[] = "# kerndial trace 1\nsoftmax rows=5 cols=5\n";
    write_text("t", old);
    gemm work = open_gemm();
    ck_assert_ok(api->trace_start(work.context, "t"));
    ck_assert(issue(&work, 4, 2));

    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, usual.rlim_max});
    kd_status status = api->trace_stop(work.context);
    setrlimit(RLIMIT_FSIZE, &usual);
    ck_assert_fails(status, KD_IO_ERROR, "cannot write the trace: File too large");
    ck_assert_str_eq(read_text("t"), old);
    ck_assert_int_eq(count_entries("."), 2);

    ck_assert_ok(api->trace_stop(work.context));
    ck_assert_int_eq(count_of(GEMM_PROBLEM), 2);
    close_gemm(&work);
}
END_TEST

START_TEST(a_bad_path_is_refused_at_the_start) {
    gemm work = open_gemm();
    ck_assert_fails(api->trace_stop(work.context), KD_INVALID_ARGUMENT, "not traced");
    ck_assert_fails(api->trace_start(work.context, ""), KD_INVALID_ARGUMENT, "empty");
    ck_assert_fails(api->trace_start(work.context, "."), KD_IO_ERROR, "needs a regular file");
    ck_assert_fails(api->trace_start(work.context, "c.yaml"), KD_IO_ERROR, "will not write over");
    ck_assert_ok(api->trace_start(work.context, "t"));
    ck_assert_fails(api->trace_start(work.context, "u"), KD_INVALID_ARGUMENT, "already traced to /");
    close_gemm(&work);

    kd_context *context;
    setenv("KERNDIAL_TRACE", "absent/t", 1);
    ck_assert_fails(try_open("cpu", NULL, &context), KD_IO_ERROR,
                    "absent/t: cannot write the trace: No such file");
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite;
    TCase *tests = new_suite("config-trace", &suite);
    tcase_add_test(tests, each_problem_has_its_count_kernel_and_rule);
    tcase_add_test(tests, a_line_replays_on_another_card);
    tcase_add_test(tests, a_full_op_says_what_it_dropped_and_crowds_out_no_other);
    tcase_add_test(tests, threads_lose_no_call);
    tcase_add_test(tests, starting_and_stopping_is_safe_under_load);
    tcase_add_test(tests, processes_that_share_a_file_lose_no_call);
    tcase_add_test(tests, contexts_add_to_what_the_file_holds);
    tcase_add_test(tests, a_child_that_exits_writes_its_own_calls_only);
    tcase_add_test(tests, a_killed_server_leaves_its_trace);
    tcase_add_test(tests, a_failed_write_changes_nothing_and_can_be_repeated);
    tcase_add_test(tests, a_bad_path_is_refused_at_the_start);
    return suite;
}
