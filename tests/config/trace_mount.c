/* A container is often given its trace as a single mounted file, which no rename can replace. */
#include "traced.h"

#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

static void mount_trace(void) {
    write_text("outside", HEADER);
    write_text("t", "%s", "");
    ck_assert(!mount("outside", "t", NULL, MS_BIND, NULL));
}

START_TEST(a_mounted_file_is_written) {
    mount_trace();
    trace_gemms(2);
    trace_gemms(3);
    ck_assert(!umount("t"));
    ck_assert_has(read_text("outside"), "count=5 ");
    ck_assert_int_eq(count_entries("."), 3);
}
END_TEST

START_TEST(a_read_only_one_is_refused_at_the_start) {
    mount_trace();
    ck_assert(!mount(NULL, "t", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL));
    gemm work = open_gemm();
    ck_assert_fails(api->trace_start(work.context, "t"), KD_IO_ERROR, "Read-only file system");
    close_gemm(&work);
    ck_assert(!umount("t"));
}
END_TEST

Suite *kd_suite(void) {
    if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL))
        kd_skip_suite("this process may not have mounts of its own");
    Suite *suite;
    TCase *tests = new_suite("config-trace_mount", &suite);
    tcase_add_test(tests, a_mounted_file_is_written);
    tcase_add_test(tests, a_read_only_one_is_refused_at_the_start);
    return suite;
}
