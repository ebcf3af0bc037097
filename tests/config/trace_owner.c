/* A trace file keeps its owner, group and mode, whoever writes it. */
#include "traced.h"

#include <sys/stat.h>
#include <unistd.h>

enum { SERVER = 1234, COLLEAGUE = 1235, GROUP = 4321 };

static void give_file(mode_t mode) {
    write_text("t", HEADER);
    ck_assert(!chown("t", SERVER, GROUP) && !chmod("t", mode));
}

static void expect_file_kept(mode_t mode) {
    struct stat status;
    ck_assert(!stat("t", &status) && status.st_uid == SERVER && status.st_gid == GROUP);
    ck_assert_int_eq(status.st_mode & ALLPERMS, mode);
    ck_assert_int_eq(count_of(GEMM_PROBLEM), 2);
}

START_TEST(root_leaves_the_file_to_the_server) {
    give_file(0640);
    trace_gemms(2);
    expect_file_kept(0640);
}
END_TEST

static const mode_t folder_modes[] = {0777, 0755};

START_TEST(so_does_a_member_of_its_group) {
    give_file(0660);
    gemm work = open_gemm();
    ck_assert(!chmod(".", folder_modes[_i]));
    pid_t colleague = fork();
    if (!colleague) /* the folders above are closed to others, so this one becomes the root */
        _exit(chroot(".") || chdir("/") || setgid(GROUP) || setuid(COLLEAGUE) ||
              api->trace_start(work.context, "t") || !issue(&work, GEMM_M, 2) ||
              api->trace_stop(work.context));
    expect_success(colleague);
    close_gemm(&work);
    expect_file_kept(0660);
    ck_assert_int_eq(count_entries("."), 2);
}
END_TEST

Suite *kd_suite(void) {
    if (geteuid())
        kd_skip_suite("only root can make another user's file");
    Suite *suite;
    TCase *tests = new_suite("config-trace_owner", &suite);
    tcase_add_test(tests, root_leaves_the_file_to_the_server);
    tcase_add_loop_test(tests, so_does_a_member_of_its_group, 0, COUNT(folder_modes));
    return suite;
}
