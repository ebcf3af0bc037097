/* KERNDIAL_WATCH, and its thread as a guest in the host's process. */
#include "gemm.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

/* Versions have one size, and differ in the line of their rule. */
static void write_version(const char *path, int version) {
    write_text(path, GEMM_RULES("cpu") "%.*s    - use: generic\n%.*s", version, "\n\n\n\n", 4 - version,
               "\n\n\n\n");
}

static int version_in_force(kd_context *context) {
    return explain(context, GEMM_PROBLEM).line - 5;
}

static kd_context *open_watched(const char *path) {
    setenv("KERNDIAL_WATCH", "1", 1);
    return open_context("cpu", path);
}

START_TEST(every_way_to_save_is_noticed) {
    ck_assert(!mkdir("old", 0700) && !mkdir("new", 0700) && !symlink("old", "live"));
    write_version("old/c.yaml", 0);
    kd_context *context = open_watched("live/c.yaml");
    uint64_t generation = api->config_generation(context);

    write_version("old/c.yaml", 1);
    AWAIT(version_in_force(context) == 1);
    write_version("temporary", 2);
    ck_assert(!rename("temporary", "old/c.yaml"));
    AWAIT(version_in_force(context) == 2);
    write_version("new/c.yaml", 3);
    ck_assert(!symlink("new", "next") && !rename("next", "live"));
    AWAIT(occurrences(logged(), "info: reloaded /") == 3);

    ck_assert_int_eq(version_in_force(context), 3);
    ck_assert_uint_eq(api->config_generation(context), generation + 3);
    api->context_destroy(context);
}
END_TEST

START_TEST(a_bad_or_missing_file_is_told_once_and_changes_nothing) {
    write_version("c.yaml", 0);
    kd_context *context = open_watched("c.yaml");
    write_text("temporary", GEMM_RULES("cpu") "    - use: generik\n");
    ck_assert(!rename("temporary", "c.yaml"));
    AWAIT(strstr(logged(), "was refused; the old rules stay in force"));
    pause_ms(300);
    ck_assert_int_eq(occurrences(logged(), "c.yaml:5:12: unknown kernel 'generik'"), 1);
    ck_assert(!unlink("c.yaml"));
    AWAIT(strstr(logged(), "cannot be read; the old rules stay in force"));
    ck_assert_int_eq(version_in_force(context), 0);
    write_version("c.yaml", 1);
    AWAIT(version_in_force(context) == 1);
    api->context_destroy(context);
}
END_TEST

START_TEST(the_watch_follows_a_reload) {
    write_version("first.yaml", 0);
    write_version("second.yaml", 1);
    kd_context *context = open_watched("first.yaml");
    ck_assert_ok(api->config_reload(context, "second.yaml"));
    write_version("first.yaml", 2);
    write_version("second.yaml", 3);
    AWAIT(version_in_force(context) != 1);
    ck_assert_int_eq(version_in_force(context), 3);
    api->context_destroy(context);
}
END_TEST

START_TEST(a_host_with_no_log_gets_the_reason_on_standard_error) {
    ck_assert(freopen("errors", "w", stderr) && !setvbuf(stderr, NULL, _IONBF, 0));
    write_version("c.yaml", 0);
    setenv("KERNDIAL_WATCH", "true", 1);
    kd_context *context = kd_test_context("cpu", "c.yaml");
    write_text("c.yaml", "schema: 2\n");
    AWAIT(strstr(read_text("errors"), "c.yaml:1:9: schema 2 is newer"));
    api->context_destroy(context);
}
END_TEST

START_TEST(the_thread_exists_only_when_asked_for_and_takes_no_signal) {
    api->context_destroy(open_watched(NULL)); /* a sanitizer starts a thread of its own with our first */
    pause_ms(50);
    int threads = count_entries("/proc/self/task");
    kd_context *context;
    setenv("KERNDIAL_WATCH", "maybe", 1);
    ck_assert_fails(try_open("cpu", NULL, &context), KD_INVALID_ARGUMENT, "'maybe' for KERNDIAL_WATCH");
    setenv("KERNDIAL_WATCH", "0", 1);
    context = open_context("cpu", NULL);
    ck_assert_int_le(count_entries("/proc/self/task"), threads);
    api->context_destroy(context);

    /* Blocked only after the thread began: were it open to the signal, the process would die of it. */
    context = open_watched(NULL);
    sigset_t signals, before;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &signals, &before);
    ck_assert(!sigismember(&before, SIGUSR1) && !kill(getpid(), SIGUSR1));
    pause_ms(50);
    ck_assert_int_eq(sigwaitinfo(&signals, NULL), SIGUSR1);

    api->context_destroy(context);
    AWAIT(count_entries("/proc/self/task") <= threads); /* the kernel lists a joined thread a moment longer */
}
END_TEST

START_TEST(a_forked_child_goes_on_watching) {
    write_version("c.yaml", 0);
    kd_context *context = open_watched("c.yaml");
    gemm work = gemm_create(context, 1);
    pid_t idle = fork();
    if (!idle) {
        api->context_destroy(context);
        _exit(0);
    }
    pid_t worker = fork();
    if (!worker) {
        kd_choice choice;
        AWAIT(!gemm_run(&work, &choice) || choice.line == 6);
        bool well = gemm_run(&work, NULL) && api->config_reload(context, NULL) == KD_OK;
        api->context_destroy(context);
        _exit(!well);
    }
    write_version("c.yaml", 1);
    expect_success(idle);
    expect_success(worker);
    AWAIT(version_in_force(context) == 1);
    gemm_destroy(&work);
    api->context_destroy(context);
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite;
    TCase *tests = new_suite("config-watch", &suite);
    tcase_add_test(tests, every_way_to_save_is_noticed);
    tcase_add_test(tests, a_bad_or_missing_file_is_told_once_and_changes_nothing);
    tcase_add_test(tests, the_watch_follows_a_reload);
    tcase_add_test(tests, a_host_with_no_log_gets_the_reason_on_standard_error);
    tcase_add_test(tests, the_thread_exists_only_when_asked_for_and_takes_no_signal);
    if (!strstr(KD_SANITIZE, "thread")) /* which cannot follow a thread that a forked child starts */
        tcase_add_test(tests, a_forked_child_goes_on_watching);
    return suite;
}
