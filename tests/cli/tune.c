/* What kerndial tune times and picks on the CPU, against the rigged plugin's clock. */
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
    ck_assert_lacks(out, "compute_units");
    ck_assert_has(out, "# tuned: 4.00 times as fast");
    expect_only_added_lines("old.yaml", "new.yaml");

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

#define SMALL_MODEL                                                                                       \
    "echo '{\"hidden_size\": 64, \"intermediate_size\": 96, \"num_attention_heads\": 1, \"vocab_size\": " \
    "64}' > "                                                                                             \
    "config.json; "

START_TEST(a_models_rules_serve_fused_calls_and_the_sizes_between) {
    succeed(SMALL_MODEL RIGGED("generic:0:10 :50:1") TUNE "--model . --tokens 2,4,16 scales=row");
    ck_assert(selects_generic("gemm_i8 m=4 n=96 k=64 batch=2"));
    ck_assert(!selects_generic("gemm_i8 m=5 n=96 k=64 batch=2"));
    ck_assert(!selects_generic("gemm_i8 m=16 n=96 k=64 act=silu"));
    ck_assert(selects_generic("gemm_i8 m=17 n=96 k=64"));
}

START_TEST(a_fused_problem_beside_a_model_keeps_its_own_verdict) {
    succeed(SMALL_MODEL RIGGED("generic:0:10 :50:1") TUNE
            "--model . --tokens 4,16 scales=row gemm_i8 m=5 n=96 k=64 batch=2");
    ck_assert(selects_generic("gemm_i8 m=5 n=96 k=64 batch=2"));
    ck_assert(!selects_generic("gemm_i8 m=5 n=96 k=64 act=silu"));
    ck_assert(!selects_generic("gemm_i8 m=5 n=64 k=64 batch=2"));
}

/* The sample that estimates its time must be whole blocks too. */
START_TEST(a_budget_works_for_long_blocks) {
    succeed(RIGGED(":10:0") TUNE "--budget 10000 gemm_quant m=300 n=300 k=1792 format=q4_k");
    ck_assert_has(out, "(kept)");
}

START_TEST(a_slow_starter_is_not_written_off) {
    succeed(RIGGED("generic:0:1000 :30000:1") TUNE "gemm_i8 m=1,2,4,64 n=64 k=64");
    ck_assert(selects_generic("gemm_i8 m=4 n=64 k=64"));
    ck_assert(!selects_generic("gemm_i8 m=64 n=64 k=64"));
}

START_TEST(a_gain_within_noise_changes_nothing) {
    succeed(RIGGED("generic:101:0 :100:0") TUNE "gemm_i8 m=1 n=64 k=64");
    ck_assert_has(out, "(kept)");
    succeed("cmp new.yaml old.yaml");
}

START_TEST(a_wrong_kernel_never_wins) {
    succeed(RIGGED("generic:40:0 :10:0!") TUNE "gemm_i8 m=1 n=64 k=64");
    ck_assert_has(err, "WRONG");
    ck_assert(selects_generic("gemm_i8 m=1 n=64 k=64"));

    succeed("rm new.yaml; " RIGGED("generic:10:0! :40:0") TUNE "gemm_i8 m=1 n=64 k=64");
    ck_assert_has(out, "WRONG");
    ck_assert(!selects_generic("gemm_i8 m=1 n=64 k=64"));
}

/* Noise slows the incumbent in the screening and the final, and is gone by the second timing. */
START_TEST(a_win_must_hold_a_second_time) {
    succeed("RIGGED_NOISE=2 " RIGGED("generic:10:0 :40:0") TUNE "gemm_i8 m=1 n=64 k=64");
    ck_assert_has(out, "(kept)");
    succeed("cmp new.yaml old.yaml");
    succeed("RIGGED_NOISE=3 " RIGGED("generic:10:0 :40:0") TUNE "gemm_i8 m=1 n=64 k=64");
    ck_assert_has(out, " 2.50x\n");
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
    succeed("cmp new.yaml old.yaml");
}

START_TEST(the_costliest_of_a_long_trace_come_first) {
    succeed(
        "{ seq -f 'softmax rows=1 cols=%%g # count=32' 20477; echo 'gemm_i8 m=1 n=64 k=64 # count=96000'; "
        "echo 'gemm_i8 m=512 n=4096 k=4096 # count=32'; echo 'gemm_i8 m=2 n=4096 k=4096 # count=96000'; } > "
        "t");
    succeed(TUNE "--trace t --budget 1e-12 > table; sed -n '2,5s/  .*//p' table");
    ck_assert_str_eq(out, "gemm_i8 m=2 n=4096 k=4096\ngemm_i8 m=1 n=64 k=64\ngemm_i8 m=512 n=4096 k=4096\n"
                          "softmax rows=1 cols=20477\n");
    ck_assert_has(err, "20480 of 20480 problems");
}

/* By the rigged clock one call of generic would take days. */
START_TEST(no_call_starts_that_would_overrun_the_budget) {
    static const char tune[] = "RIGGED_WHEN='generic  gemm_i8 m=64 n=2048 k=2048' RIGGED_DO=false " RIGGED(
        "generic:1e11:0 :10:0") "kerndial tune --budget 10000 gemm_i8 m=64 n=2048 k=2048";
    succeed("%s -o shipped.yaml", tune);
    ck_assert_has(out, "(kept)");
    succeed("%s -o old.yaml", tune);
    ck_assert_has(err, "too long for the budget");
}

START_TEST(beyond_the_limit_on_rules_the_costliest_get_theirs) {
    succeed("for i in $(seq 1001); do echo \"gemm_i8 m=$((i %% 3 + 1)) n=$((i / 3 + 1)) k=$((i / 3 + 1 + i "
            "%% 3)) # count=$i\"; done > t");
    succeed(GENERIC_IS_SLOW TUNE "--trace t 2>&1 | grep -v '^[[g]'");
    ck_assert_has(out, "only the first 500 problems change kernel");
    ck_assert_has(out, "500 of 1001 problems change kernel; new rules: 500.");
    ck_assert(!selects_generic("gemm_i8 m=3 n=334 k=336"));
    ck_assert(selects_generic("gemm_i8 m=2 n=1 k=2"));
}

static const refusal refusals[] = {
    {1, "kerndial tune -o old.yaml", "name a problem"},
    {1, "kerndial tune -o old.yaml gelu rows=1 cols=8 kernel=generic", "kernel="},
    {2, "kerndial tune -o old.yaml gelu rows=1 cols=8 form=exact", "exact"},
    {2, "kerndial tune -o old.yaml --budget soon gelu rows=1 cols=8", "--budget"},
    {2, "kerndial tune -o old.yaml --budget -1 gelu rows=1 cols=8", "--budget"},
    {1, "kerndial tune -o old.yaml --config absent.yaml gelu rows=1 cols=8", "absent.yaml"},
    {1, "kerndial tune -o old.yaml gelu rows=4000000000 cols=1000000", "no problem could be timed"},
    {1, RIGGED(":1:0!") "kerndial tune -o old.yaml gemm_i8 m=1 n=64 k=64", "no kernel gives a right result"},
};

START_TEST(bad_input_is_refused) {
    expect_refusal(&refusals[_i]);
}

Suite *kd_suite(void) {
    require_a_choice_of_gemm();
    Suite *suite = suite_create("cli tune");
    TCase *tests = shell_case(suite);
    tcase_add_checked_fixture(tests, write_poor_config, NULL);
    tcase_add_test(tests, neighbours_merge_and_the_rest_is_kept);
    tcase_add_test(tests, each_size_gets_its_own_winner);
    tcase_add_test(tests, a_models_rules_serve_fused_calls_and_the_sizes_between);
    tcase_add_test(tests, a_fused_problem_beside_a_model_keeps_its_own_verdict);
    tcase_add_test(tests, a_budget_works_for_long_blocks);
    tcase_add_test(tests, a_slow_starter_is_not_written_off);
    tcase_add_test(tests, a_gain_within_noise_changes_nothing);
    tcase_add_test(tests, a_wrong_kernel_never_wins);
    tcase_add_test(tests, a_win_must_hold_a_second_time);
    tcase_add_test(tests, a_trace_weighs_the_gain_and_is_left_alone);
    tcase_add_test(tests, a_spent_budget_keeps_the_rules);
    tcase_add_test(tests, the_costliest_of_a_long_trace_come_first);
    tcase_add_test(tests, no_call_starts_that_would_overrun_the_budget);
    tcase_add_test(tests, beyond_the_limit_on_rules_the_costliest_get_theirs);
    tcase_add_loop_test(tests, bad_input_is_refused, 0, COUNT(refusals));
    return suite;
}
