/* The plugin, linked with retired_table.c, rewrites the rules that use a retired kernel. */
#include "support.h"

#define PROBLEM "gemm_i8 m=8 n=4096 k=4096"

static void open_retiring_plugin(void) {
    static kd_plugin plugin;
    api = kd_plugin_open(&plugin, KD_BUILD_DIR "/tests/config/libretiring-plugin.so");
    ck_assert_msg(api, "%s", plugin.error);
}

static const struct {
    const char *arch, *rule, *kernel, *params;
} migrations[] = {
    {"gfx906", "use: renamed, params: {split_k: 4}", "dl_32x64", "split_k=4"},
    {"gfx906", "use: Replaced, params: {stages: 99}", "dl_32x64", "split_k=2"},
    {"gfx908", "use: split_up", "mfma_32x64", "split_k="},
    {"gfx906", "use: split_up", "dl_32x64", "split_k="},
};

START_TEST(a_retired_name_gets_its_successor_and_says_so) {
    open_retiring_plugin();
    write_text("c.yaml", GEMM_RULES("%s") "    - {%s}\n", migrations[_i].arch, migrations[_i].rule);
    kd_context *context = open_context(migrations[_i].arch, "c.yaml");
    kd_choice choice = explain(context, PROBLEM);
    ck_assert_str_eq(choice.kernel, migrations[_i].kernel);
    ck_assert_has(choice.params, migrations[_i].params);
    ck_assert_int_eq(choice.line, 5);
    ck_assert_has(logged(), "warning: c.yaml:5:13: the kernel ");
    ck_assert_has(logged(), formatted(" is retired, and %s takes its place\n", choice.kernel));
    api->context_destroy(context);
}
END_TEST

START_TEST(it_stays_unknown_to_other_ops_and_targets) {
    open_retiring_plugin();
    write_text("c.yaml", GEMM_RULES("cpu") "    - use: renamed\n");
    ck_assert_int_eq(check("c.yaml"), KD_BAD_CONFIG);
    ck_assert_has(logged(), "unknown kernel 'renamed' for gemm_i8");
    write_text("c.yaml", GEMM_RULES("gfx906") "  gelu: [{use: renamed}]\n");
    ck_assert_int_eq(check("c.yaml"), KD_BAD_CONFIG);
    ck_assert_has(logged(), "unknown kernel 'renamed' for gelu");
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite;
    TCase *tests = new_suite("config-retired", &suite);
    tcase_add_loop_test(tests, a_retired_name_gets_its_successor_and_says_so, 0, COUNT(migrations));
    tcase_add_test(tests, it_stays_unknown_to_other_ops_and_targets);
    return suite;
}
