/* AMX as a guest uses it: the process's permission, and the calling thread's tiles. */
#include "problems.h"

#include "arch/cpu_amx.h"

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { GET_XCOMP_SUPP = 0x1021, REQ_XCOMP_PERM = 0x1023, XCOMP_TILEDATA = 18 };

/* Verifies a call on this thread alone. */
static bool runs_on_amx(void) {
    kd_fixture f = kd_fixture_open(kd_test_api(), 1, "gemm_i8 m=70 n=100 k=300");
    kd_choice choice = {.size = sizeof choice};
    f.call.choice = &choice;
    kd_fixture_verify(&f);
    kd_fixture_close(&f);
    return strcmp(choice.kernel, "amx") == 0;
}

/* Of the size that SIGSTKSZ had before glibc 2.34. */
static bool installs_small_signal_stack(void) {
    static char stack[8192];
    return sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0;
}

static void get_permission(void) {
    ck_assert_int_eq(syscall(SYS_arch_prctl, REQ_XCOMP_PERM, XCOMP_TILEDATA), 0);
}

START_TEST(it_is_not_requested_unasked) {
    ck_assert(!runs_on_amx());
    ck_assert(installs_small_signal_stack());
}
END_TEST

START_TEST(it_is_requested_when_named) {
    setenv("KERNDIAL_CPU_FEATURES", "amx", 1);
    ck_assert(runs_on_amx());
    ck_assert(!installs_small_signal_stack());
}
END_TEST

START_TEST(a_refusal_leaves_the_next_rule) {
    ck_assert(installs_small_signal_stack());
    setenv("KERNDIAL_CPU_FEATURES", "amx", 1);
    ck_assert(!runs_on_amx());
}
END_TEST

START_TEST(the_hosts_permission_serves_unless_it_is_capped) {
    get_permission();
    ck_assert(runs_on_amx());
    setenv("KERNDIAL_CPU_FEATURES", "avx512", 1);
    ck_assert(!runs_on_amx());
}
END_TEST

START_TEST(the_callers_tiles_keep_their_configuration) {
    static const kd_amx_config configs[] = {{0}, {.palette = 1, .row_bytes = {32, 8}, .rows = {3, 16}}};
    kd_amx_config after;
    get_permission();
    kd_amx_set_config(&configs[_i]);
    ck_assert(runs_on_amx());
    kd_amx_get_config(&after);
    ck_assert_mem_eq(&after, &configs[_i], sizeof after);
}
END_TEST

Suite *kd_suite(void) {
    uint64_t supported = 0;
    if (syscall(SYS_arch_prctl, GET_XCOMP_SUPP, &supported) != 0 || !(supported >> XCOMP_TILEDATA & 1))
        kd_skip_suite("this machine has no AMX");
    unsetenv("KERNDIAL_CPU_FEATURES");
    TCase *tests = tcase_create("amx");
    tcase_add_test(tests, it_is_not_requested_unasked);
    tcase_add_test(tests, it_is_requested_when_named);
    tcase_add_test(tests, a_refusal_leaves_the_next_rule);
    tcase_add_test(tests, the_hosts_permission_serves_unless_it_is_capped);
    tcase_add_loop_test(tests, the_callers_tiles_keep_their_configuration, 0, 2);
    Suite *suite = suite_create("cpu amx");
    suite_add_tcase(suite, tests);
    return suite;
}
