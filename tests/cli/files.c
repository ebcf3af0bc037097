/* How the command replaces files: several together, and with all that the old ones had. */
#include "shell.h"

#include <unistd.h>

#define QUANTIZE "kerndial run quantize x=x q=q scale=scale "
#define TUNE "kerndial tune --config old.yaml -o out/new.yaml gelu rows=1 cols=8 --budget 1e-12"

static void write_inputs(void) {
    succeed("printf '\\x93NUMPY\\1\\0\\x39\\0%%s\\0\\0\\x80\\x3f' "
            "\"{'descr': '<f4', 'fortran_order': False, 'shape': (1, 1)}\" > x");
    succeed("printf 'schema: 1\\narch: cpu\\n' > old.yaml; mkdir out; touch out/new.yaml");
}

/* The third output is a pipe, on which the command waits while the second's name is given to a folder. */
START_TEST(outputs_are_replaced_all_or_none) {
    succeed("mkfifo zero; %s", _i ? "echo old > q" : "");
    expect_status(
        1, QUANTIZE
        "zero=zero & "
        "until [ $(find . -name '.kerndial-*' | wc -l) = 2 ]; do kill -0 $! || exit 9; sleep 0.01; done; "
        "mkdir scale || exit 9; cat zero > /dev/null || exit 9; wait $!");
    ck_assert_has(err, "scale: Is a directory");
    succeed(_i ? "echo old | cmp - q" : "test ! -e q");

    succeed("rmdir scale; echo old > scale; " QUANTIZE "; grep -q NUMPY q; grep -q NUMPY scale");
    succeed("find . -name '.kerndial-*'");
    ck_assert_str_eq(out, "");
}

START_TEST(a_link_and_a_mode_are_kept) {
    succeed("mv out/new.yaml real; ln -s ../real out/new.yaml; chmod 604 real; " TUNE "; cmp old.yaml real");
    succeed("test -L out/new.yaml; stat -c %%a real");
    ck_assert_str_eq(out, "604\n");
}

START_TEST(root_keeps_the_owner) {
    succeed("chown 1234:5678 out/new.yaml; chmod 640 out/new.yaml; " TUNE "; cmp old.yaml out/new.yaml");
    succeed("stat -c '%%u %%g %%a' out/new.yaml");
    ck_assert_str_eq(out, "1234 5678 640\n");
}

START_TEST(so_does_one_who_cannot_give_files_away) {
    succeed("chown 1234:5678 out/new.yaml; setpriv --bounding-set -chown " TUNE
            "; cmp old.yaml out/new.yaml");
    succeed("ls -A out; stat -c '%%u %%g' out/new.yaml");
    ck_assert_str_eq(out, "new.yaml\n1234 5678\n");
}

START_TEST(a_bind_mount_is_written_through) {
    succeed("touch real; unshare -rm sh -ec 'mount --bind real out/new.yaml; " TUNE "'; cmp old.yaml real");
    succeed("seq 1000 > real; touch q; unshare -rm sh -ec 'mount --bind real q; " QUANTIZE "'");
    succeed(QUANTIZE "; cmp q real");
}

Suite *kd_suite(void) {
    Suite *suite = suite_create("cli files");
    TCase *tests = shell_case(suite);
    tcase_add_checked_fixture(tests, write_inputs, NULL);
    tcase_add_loop_test(tests, outputs_are_replaced_all_or_none, 0, 2);
    tcase_add_test(tests, a_link_and_a_mode_are_kept);
    if (geteuid() == 0) {
        tcase_add_test(tests, root_keeps_the_owner);
        tcase_add_test(tests, so_does_one_who_cannot_give_files_away);
    } else {
        puts("skipped: the tests of owners, which need root");
    }
    if (system("unshare -rm true") == 0) // NOLINT(bugprone-command-processor)
        tcase_add_test(tests, a_bind_mount_is_written_through);
    else
        puts("skipped: the test of a bind mount, which needs a mount namespace");
    return suite;
}
