/* A host whose locale writes 4.096,5 gets the same choice and the same trace. */
#include "gemm.h"

#include <locale.h>

static kd_choice trace_to(const char *path) {
    kd_context *context = open_context("cpu", "c.yaml");
    gemm work = gemm_create(context, 1);
    ck_assert_ok(api->trace_start(context, path));
    bool right = true;
    for (int call = 0; call < 1024; call++)
        right &= gemm_run(&work, NULL);
    ck_assert(right);
    kd_choice choice = explain(context, "GEMM_I8 m=1 n=14_336 k=4096");
    gemm_destroy(&work);
    api->context_destroy(context);
    return choice;
}

START_TEST(german_changes_nothing) {
    write_text("c.yaml", GEMM_RULES("cpu") "    - {when: {k: {min: 4097}}, use: generic}\n"
                                           "    - {when: {k: {max: 4096.0}}, use: GENERIC}\n");
    kd_choice plain = trace_to("plain.trace");
    ck_assert(setlocale(LC_ALL, "de_DE"));
    kd_choice german = trace_to("german.trace");
    ck_assert_str_eq(formatted("%.1f", 0.5), "0,5");

    ck_assert_int_eq(german.rule, 2);
    ck_assert_str_eq(german.problem, plain.problem);
    const char *expected = formatted("%s", read_text("plain.trace"));
    ck_assert_has(expected, "count=1024 kernel=generic rule=2");
    ck_assert_str_eq(read_text("german.trace"), expected);
}
END_TEST

Suite *kd_suite(void) {
    setenv("LOCPATH", KD_BUILD_DIR "/tests/config", 1);
    if (!setlocale(LC_ALL, "de_DE"))
        kd_skip_suite("the build found no source of the de_DE locale; install the package `locales`");
    setlocale(LC_ALL, "C");
    Suite *suite;
    tcase_add_test(new_suite("config-locale", &suite), german_changes_nothing);
    return suite;
}
