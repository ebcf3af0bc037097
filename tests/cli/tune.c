/* kerndial tune on the CPU, against the rigged plugin's clock. */
#include "shell.h"

#define TUNE "kerndial tune --config old.yaml -o new.yaml "
#define GENERIC_IS_SLOW RIGGED("generic:40:0 :10:0")

static const char poor[] = "# Mine.\n"
                           "schema: 1\n"
                           "arch: cpu\n"
                           "\n"
                           "ops:\n"
                           "  # About GELU.\n"
                           "  gelu:\n"
                           "    - when: {rows: [7, 9], cols: {min: 2}}      # rare\n"
                           "      use: generic\n"
                           "  gemm_i8:\n"
                           "    - use: generic  # for now\n";

static void write_poor_config(void) {
    write_text("old.yaml", poor);
}

static bool selects_generic(const char *problem) {
    succeed("kerndial explain --config new.yaml %s", problem);
    return !strncmp(out, "kernel: generic\n", 16);
}

START_TEST(neighbours_merge_and_the_rest_is_kept) {
    succeed(GENERIC_IS_SLOW TUNE "gemm_i8 m=1,2,4 n=64,128 k=64");
    ck_assert_has(err, "[6/6, ");
    ck_assert_int_eq(occurrences(out, " 4.00x\n"), 6);
    ck_assert_has(out, "6 of 6 problems change kernel; new rules: 1.");
    succeed("cat new.yaml");
    ck_assert_has(out, "- when: {m: {min: 1, max: 4}, n: [64, 128], k: 64, ");
    ck_assert_has(out, "# tuned: 4.00 times as fast");
    succeed("diff old.yaml new.yaml | grep -c '^<' || true");
    ck_assert_str_eq(out, "0\n");

    ck_assert(!selects_generic("gemm_i8 m=3 n=128 k=64"));
    ck_assert(selects_generic("gemm_i8 m=5 n=128 k=64"));
    ck_assert(selects_generic("gemm_i8 m=1 n=96 k=64"));
    ck_assert(selects_generic("gemm_i8 m=1 n=64 k=64 scales=32"));
}

START_TEST(each_size_gets_its_own_winner) {
    succeed(RIGGED("generic:0:10 :50:1") TUNE "gemm_i8 m=1,4,8,16 n=64 k=64");
    ck_assert_int_eq(occurrences(out, "(kept)"), 2);
    ck_assert(selects_generic("gemm_i8 m=4 n=64 k=64"));
    ck_assert(!selects_generic("gemm_i8 m=8 n=64 k=64"));
    ck_assert(!selects_generic("gemm_i8 m=16 n=64 k=64"));
}

START_TEST(a_slow_starter_is_not_written_off) {
    succeed(RIGGED("generic:0:1000 :30000:1") TUNE "gemm_i8 m=1,2,4,64 n=64 k=64");
    ck_assert(selects_generic("gemm_i8 m=4 n=64 k=64"));
    ck_assert(!selects_generic("gemm_i8 m=64 n=64 k=64"));
}

START_TEST(a_gain_within_noise_changes_nothing) {
    succeed(RIGGED("generic:101:0 :100:0") TUNE "gemm_i8 m=1 n=64 k=64");
    ck_assert_has(out, "(kept)");
    succeed("tail -n +2 new.yaml | cmp - old.yaml");
}

START_TEST(a_wrong_kernel_never_wins) {
    succeed(RIGGED("generic:40:0 :10:0!") TUNE "gemm_i8 m=1 n=64 k=64");
    ck_assert_has(err, "WRONG");
    ck_assert(selects_generic("gemm_i8 m=1 n=64 k=64"));

    succeed(RIGGED("generic:10:0! :40:0") TUNE "gemm_i8 m=1 n=64 k=64");
    ck_assert_has(out, "WRONG");
    ck_assert(!selects_generic("gemm_i8 m=1 n=64 k=64"));
}

START_TEST(tuning_again_in_place_replaces_its_own_rules) {
    succeed(GENERIC_IS_SLOW TUNE "gemm_i8 m=1 n=64,128 k=64");
    succeed(
        RIGGED("generic:10:0 :40:0") "kerndial tune --config new.yaml -o new.yaml gemm_i8 m=1 n=64,128 k=64");
    ck_assert(selects_generic("gemm_i8 m=1 n=64 k=64"));
    succeed("cat new.yaml");
    ck_assert_int_eq(occurrences(out, "# Tuned by"), 1);
    ck_assert_int_eq(occurrences(out, "# tuned:"), 1);
}

START_TEST(a_trace_weighs_the_gain_and_is_left_alone) {
    write_text("t", "gemm_i8 m=1 n=64 k=64 # count=600000\ngemm_i8 m=1 n=64 k=64 # count=400000\n");
    succeed("cp t kept; KERNDIAL_TRACE=t " GENERIC_IS_SLOW TUNE "--trace t && cmp t kept");
    ck_assert_has(out, "would take 10 s, where they took 40 s");
}

START_TEST(a_spent_budget_keeps_the_rules) {
    succeed("kerndial tune --config old.yaml -o new.yaml --budget 1e-12 --model "
            "meta-llama/Llama-3.1-8B-Instruct");
    ck_assert_has(err, "budget");
    ck_assert_has(out, "gemm_i8 m=2048 n=4096 k=14336 ");
    ck_assert_has(out, "gemm_i8 m=1 n=128256 k=4096 ");
    succeed("tail -n +2 new.yaml | cmp - old.yaml");
}

START_TEST(the_embedded_config_is_kept_too) {
    succeed("cp '%s' '%s' . && ./kerndial tune -o new.yaml --budget 1e-12 gelu rows=1 cols=8", KD_CLI_PATH,
            KD_PLUGIN_PATH);
    succeed("grep -c use: \"$CONFIGS/cpu.yaml\" > wanted; grep -c use: new.yaml | cmp - wanted");
}

#define GELU_RULE "{when: {rows: 7}, use: generic}"
static const char *const styles[] = {
    "{schema: 1, arch: cpu, ops: {gelu: [" GELU_RULE "], gemm_i8: []}}",
    "{\"schema\": 1, \"arch\": \"cpu\", \"ops\": {\"gelu\": [" GELU_RULE "]}}",
    "\xef\xbb\xbf--- # \xe4\xb8\xad\r\nOps:\r\n GEMM_I8:\r\n Gelu:\r\n - When:\r\n    rows: ' 7'\r\n   Use: "
    "generic\r\n"
    "Schema: 1\r\nArch: CPU\r\n",
    "x-all: &all [" GELU_RULE "]\nschema: 1\narch: cpu\nops:\n  gelu_backward: *all\n  gelu: *all\n",
    "x-a: &a {gelu: [" GELU_RULE "], gemm_i8: [{use: generic}]}\n<<: {schema: 1, arch: cpu}\n"
    "ops:\n  <<: *a\n  gemm_i8: [{<<: {use: generic}, when: {m: 1_000}}]\n",
};

START_TEST(rules_survive_in_any_style) {
    write_text("old.yaml", styles[_i / 2]);
    if (_i % 2)
        succeed("sed '1s/^\xef\xbb\xbf//' old.yaml | iconv -f UTF-8 -t UTF-16 > wide && mv wide old.yaml");
    succeed(GENERIC_IS_SLOW TUNE "gemm_i8 m=1 n=64 k=64");
    ck_assert(!selects_generic("gemm_i8 m=1 n=64 k=64"));
    ck_assert(selects_generic("gelu rows=7 cols=64"));
    ck_assert_has(out, "rule: 1 at ");
    ck_assert(selects_generic("gelu rows=8 cols=64"));
    ck_assert_has(out, "lost: rule 1 at ");
}

START_TEST(a_config_without_ops_gains_them) {
    write_text("old.yaml", "schema: 1\narch: cpu");
    succeed(GENERIC_IS_SLOW TUNE "gemm_i8 m=1 n=64 k=64");
    ck_assert(!selects_generic("gemm_i8 m=1 n=64 k=64"));
}

static const refusal refusals[] = {
    {1, "kerndial tune gelu rows=1 cols=8", "-o FILE"},
    {1, "kerndial tune -o old.yaml", "name a problem"},
    {1, "kerndial tune -o old.yaml gelu rows=1 cols=8 kernel=generic", "kernel="},
    {2, "kerndial tune -o old.yaml gelu rows=1 cols=8 form=exact", "exact"},
    {2, "kerndial tune -o old.yaml --budget soon gelu rows=1 cols=8", "--budget"},
    {2, "kerndial tune -o old.yaml --budget -1 gelu rows=1 cols=8", "--budget"},
    {1, "kerndial tune -o absent/new.yaml gelu rows=1 cols=8", "cannot write absent/new.yaml"},
    {1, "kerndial tune -o /dev/null gelu rows=1 cols=8", "not a regular file"},
    {1, "kerndial tune -o old.yaml --budget 1e-12 gelu rows=1 cols=8 > /dev/full", "standard output"},
    {1, "kerndial tune -o old.yaml --config absent.yaml gelu rows=1 cols=8", "absent.yaml"},
    {1, "kerndial tune -o old.yaml gelu rows=4000000000 cols=1000000", "no problem could be timed"},
    {1, RIGGED(":1:0!") "kerndial tune -o old.yaml gemm_i8 m=1 n=64 k=64", "no kernel gives a right result"},
    /* Given a TMPDIR, ThreadSanitizer writes a file there before main. */
    {0,
     "(ulimit -f 0; ! TMPDIR=/none kerndial tune -o old.yaml --budget 1e-12 gelu rows=1 cols=8) 2>&1 | cat "
     ">&2",
     "too large"},
};

START_TEST(bad_input_is_refused) {
    expect_refusal(&refusals[_i]);
}

static int cpu_gemm_kernels(void) {
    const kd_api *api = kd_test_api();
    kd_context_options options = {.size = sizeof options, .device = "cpu"};
    kd_context *context = NULL;
    if (api->context_create(&options, &context) != KD_OK)
        return -1;
    int count = 0;
    kd_kernel_info kernel = {.size = sizeof kernel};
    for (int i = 0; api->kernel_info(context, "gemm_i8", i, &kernel) == KD_OK; i++)
        count += kernel.available;
    api->context_destroy(context);
    return count;
}

Suite *kd_suite(void) {
    if (cpu_gemm_kernels() == 1)
        kd_skip_suite("this processor has the generic GEMM alone, so there is nothing to choose");
    Suite *suite = suite_create("cli tune");
    TCase *tests = shell_case(suite);
    tcase_add_checked_fixture(tests, write_poor_config, NULL);
    tcase_add_test(tests, neighbours_merge_and_the_rest_is_kept);
    tcase_add_test(tests, each_size_gets_its_own_winner);
    tcase_add_test(tests, a_slow_starter_is_not_written_off);
    tcase_add_test(tests, a_gain_within_noise_changes_nothing);
    tcase_add_test(tests, a_wrong_kernel_never_wins);
    tcase_add_test(tests, tuning_again_in_place_replaces_its_own_rules);
    tcase_add_test(tests, a_trace_weighs_the_gain_and_is_left_alone);
    tcase_add_test(tests, a_spent_budget_keeps_the_rules);
    tcase_add_test(tests, the_embedded_config_is_kept_too);
    tcase_add_loop_test(tests, rules_survive_in_any_style, 0, 2 * COUNT(styles));
    tcase_add_test(tests, a_config_without_ops_gains_them);
    tcase_add_loop_test(tests, bad_input_is_refused, 0, COUNT(refusals));
    return suite;
}
