/* A trace adds to its file, whatever has been done to it, and harms no other. */
#include "traced.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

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

START_TEST(a_failed_write_changes_nothing_and_can_be_repeated) {
    static const char old[] = "# kerndial trace 1\nsoftmax rows=5 cols=5\n";
    write_text("t", old);
    gemm work = open_gemm();
    ck_assert_ok(api->trace_start(work.context, "t"));
    ck_assert(issue(&work, 4, 2));
    ck_assert(!_i || !link("t", ".other")); /* which has it written in place */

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

#define DEVICE "# device=cpu arch=cpu compute_units=1 dropped=0\n"
#define OLD_LINE "softmax rows=1 cols=2 # count=9 kernel=generic rule=0\n"

static const char *const edited[] = {
    "# kerndial trace 1 \n" DEVICE OLD_LINE,
    " #  Kerndial\ttrace 1\r" DEVICE OLD_LINE,
    "\ufeff\n\n" HEADER "\n  " DEVICE "\t" OLD_LINE,
    HEADER "#device=cpu arch=cpu compute_units=1\nsoftmax rows=1 cols=2  #count=9 kernel=generic rule=0 ",
    HEADER DEVICE "softmax rows=1 cols=2 # count=4 kernel=generic rule=0\n" HEADER DEVICE
                  "softmax rows=1 cols=2 # count=5 kernel=generic rule=0\n",
};

START_TEST(an_edited_trace_adds_up_as_the_clean_one_does) {
    write_text("t", HEADER DEVICE OLD_LINE);
    trace_gemms(2);
    const char *clean = formatted("%s", read_text("t"));
    write_text("t", "%s", edited[_i]);
    trace_gemms(2);
    ck_assert_str_eq(read_text("t"), clean);
}
END_TEST

START_TEST(what_a_person_added_stays) {
    write_text("t",
               "# Tuesday's  run\n" HEADER DEVICE "new_op x=1 # count=3\ngelu rows=1 cols=1 # count=1,000\n");
    trace_gemms(1);
    ck_assert_has(read_text("t"), HEADER "# Tuesday's  run\n" DEVICE GEMM_PROBLEM);
    ck_assert_has(read_text("t"), "\nnew_op x=1 # count=3\ngelu rows=1 cols=1 # count=1,000\n");
}
END_TEST

START_TEST(a_file_with_two_names_keeps_both) {
    write_text("t", HEADER "\n\n\n%1000s\n", "");
    ck_assert(!link("t", "other"));
    trace_gemms(2);
    ck_assert_has(read_text("other"), "count=2 ");
    ck_assert_int_eq(occurrences(read_text("other"), "\n"), 3);
}
END_TEST

static const int mebibytes[] = {17, 65};

START_TEST(a_large_trace_opens_and_accounts_for_every_call) {
    FILE *file = fopen("t", "w");
    ck_assert(file && fputs(HEADER DEVICE, file) >= 0);
    long lines = 0;
    while (ftell(file) < mebibytes[_i] << 20) /* in long lines, since few are quick */
        fprintf(file, "gelu rows=1 cols=%ld # count=1 kernel=%01000d rule=1\n", ++lines, 0);
    ck_assert(!fclose(file));
    trace_gemms(10);
    trace_gemms(10);

    bool full = mebibytes[_i] > 64;
    ck_assert_int_eq(count_of(GEMM_PROBLEM), 20);
    ck_assert_int_eq(total_of("count=") + total_of("dropped="), lines + 20);
    ck_assert_int_eq(total_of("dropped=") > 0, full);
    ck_assert_int_eq(count_of("gelu rows=1 cols=1"), !full);
    ck_assert_int_le(strlen(read_text("t")), 64 << 20);
}
END_TEST

START_TEST(a_file_beyond_the_limit_is_refused_and_left) {
    write_text("t", HEADER);
    ck_assert(!truncate("t", (256 << 20) + 1));
    gemm work = open_gemm();
    ck_assert_fails(api->trace_start(work.context, "t"), KD_IO_ERROR, "limit of 256 MiB");
    close_gemm(&work);
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite;
    TCase *tests = new_suite("config-trace_file", &suite);
    tcase_add_test(tests, contexts_add_to_what_the_file_holds);
    tcase_add_loop_test(tests, a_failed_write_changes_nothing_and_can_be_repeated, 0, 2);
    tcase_add_test(tests, a_bad_path_is_refused_at_the_start);
    tcase_add_loop_test(tests, an_edited_trace_adds_up_as_the_clean_one_does, 0, COUNT(edited));
    tcase_add_test(tests, what_a_person_added_stays);
    tcase_add_test(tests, a_file_with_two_names_keeps_both);
    tcase_add_loop_test(tests, a_large_trace_opens_and_accounts_for_every_call, 0, COUNT(mebibytes));
    tcase_add_test(tests, a_file_beyond_the_limit_is_refused_and_left);
    return suite;
}
