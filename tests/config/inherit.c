/* An op that a config does not name keeps the shipped rules, and everything says where they are from. */
#include "traced.h"

#define SOFTMAX "softmax rows=1000 cols=1100"

static const char *const problems[] = {SOFTMAX, "norm rows=1 cols=4096", "gemm_float m=1 n=64 k=64",
                                       "gelu rows=1 cols=7 layout=strided"};

START_TEST(an_unnamed_op_chooses_as_it_does_with_no_config) {
    const char *arch;
    for (int index = 0; api->arch_name(index, &arch) == KD_OK; index++) {
        write_text("c.yaml", GEMM_RULES("%s") "    - use: generic\n", arch);
        kd_context *partial = open_context(arch, "c.yaml"), *shipped = open_context(arch, NULL);
        for (int i = 0; i < COUNT(problems); i++) {
            kd_choice expected = explain(shipped, problems[i]);
            const char *lost = formatted("%s", lost_rules());
            kd_choice choice = explain(partial, problems[i]);
            ck_assert_str_eq(lost_rules(), lost);
            ck_assert_str_eq(choice.kernel, expected.kernel);
            ck_assert_str_eq(choice.params, expected.params);
            ck_assert(choice.rule == expected.rule && choice.line == expected.line);
            ck_assert_str_eq(expected.inherited_from, "");
            ck_assert_str_eq(choice.inherited_from, formatted("embedded:%s.yaml", arch));
        }
        kd_choice unnamed = explain(partial, SOFTMAX), named = explain(partial, GEMM_PROBLEM);
        ck_assert_str_ne(unnamed.kernel, "generic");
        ck_assert_str_eq(named.inherited_from, "");
        ck_assert_has(config_path(partial), "/c.yaml");
        api->context_destroy(partial);
        api->context_destroy(shipped);
    }
    ck_assert_str_eq(logged(), "");
}
END_TEST

START_TEST(the_file_that_a_choice_names_has_the_rule_at_that_line) {
    static char text[1 << 16];
    write_text("c.yaml", GEMM_RULES("gfx906"));
    kd_context *context = open_context("gfx906", "c.yaml");
    ck_assert_ok(api->config_text(context, text, sizeof text));
    ck_assert_str_eq(text, GEMM_RULES("gfx906"));

    kd_choice choice = explain(context, SOFTMAX);
    ck_assert_ok(api->config_reload(context, choice.inherited_from));
    ck_assert_str_eq(config_path(context), choice.inherited_from);
    ck_assert_ok(api->config_text(context, text, sizeof text));
    const char *rule = text;
    for (int line = 1; line < choice.line; line++)
        rule = strchr(rule, '\n') + 1;
    ck_assert_ptr_eq(strstr(rule, "use: "), strstr(rule, formatted("use: %s", choice.kernel)));
    api->context_destroy(context);
}
END_TEST

static const char *const no_rules[] = {"", " []", " ~", " {}"};

START_TEST(an_op_named_with_no_rules_is_generic_until_it_is_left_out) {
    write_text("c.yaml", GEMM_RULES("gfx906") "  softmax:%s\n", no_rules[_i]);
    kd_context *context = open_context("gfx906", "c.yaml");
    kd_choice choice = explain(context, SOFTMAX);
    ck_assert(!strcmp(choice.kernel, "generic") && !choice.rule && !*choice.inherited_from);
    write_text("c.yaml", GEMM_RULES("gfx906"));
    ck_assert_ok(api->config_reload(context, NULL));
    ck_assert_int_gt(explain(context, SOFTMAX).rule, 0);
    api->context_destroy(context);
}
END_TEST

START_TEST(a_trace_tells_an_inherited_rule_from_the_configs_own) {
    gemm work = open_traced("t");
    ck_assert(issue_empty_gelu(work.context, 8, 2) && issue(&work, 1, 1));
    close_gemm(&work);
    ck_assert_has(read_text("t"), " file=embedded:cpu.yaml\ngemm_i8 m=1 ");
    ck_assert_has(read_text("t"), " count=1 kernel=generic rule=1\n");
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite;
    TCase *tests = new_suite("config-inherit", &suite);
    tcase_add_test(tests, an_unnamed_op_chooses_as_it_does_with_no_config);
    tcase_add_test(tests, the_file_that_a_choice_names_has_the_rule_at_that_line);
    tcase_add_loop_test(tests, an_op_named_with_no_rules_is_generic_until_it_is_left_out, 0, COUNT(no_rules));
    tcase_add_test(tests, a_trace_tells_an_inherited_rule_from_the_configs_own);
    return suite;
}
