/* selftest, bench, report and the example, on the CPU. */
#include "shell.h"

#define EVEN_COSTS RIGGED(":4:0")

START_TEST(selftest_reports_each_kernel) {
    succeed("kerndial kernels gelu | grep -c -v 'not available'");
    long kernels = strtol(out, NULL, 10);
    succeed("kerndial selftest --quick --op gelu --cases 5 --seed 3");
    ck_assert_int_eq(occurrences(out, "  ok\n"), kernels);
    ck_assert_has(out, "selftest passed on cpu");
}

START_TEST(selftest_says_how_to_repeat_a_failure) {
    expect_status(
        1, RIGGED("generic:1:0! :1:0") "kerndial selftest --quick --op gemm_i8 --kernel generic --cases 2");
    ck_assert_has(out, "selftest FAILED");
    ck_assert_has(out, "again: ");
    char again[512];
    ck_assert_int_eq(sscanf(strstr(out, "again: "), "again: %511[^\n]", again), 1);
    expect_status(1, RIGGED("generic:1:0! :1:0") "%s", again);
    succeed("%s", again);
}

START_TEST(bench_times_each_op_for_real) {
    succeed(
        "kerndial bench gemm_i8 m=2 n=64 k=256 softmax rows=4 cols=500 'reduce rows = 4 cols=500 op=max'");
    ck_assert_int_eq(occurrences(out, "  ok\n"), 3);
    ck_assert_has(out, "\nreduce rows=4 cols=500 op=max  ");
}

START_TEST(bench_derives_rates_from_the_time_with_or_without_graphs) {
    succeed("%s" EVEN_COSTS "kerndial bench --json gemm_i8 m=10 n=100 k=200 out=i32 kernel=generic",
            _i ? "RIGGED_NO_GRAPHS=1 " : "");
    ck_assert_has(out, "\"kernel\": \"generic\"");
    ck_assert_has(out, "\"bytes\": 26000, \"operations\": 400000, \"correct\": true, \"us\": 4.0, ");
    ck_assert_has(out, "\"gb_per_s\": 6.5, \"tops\": 0.1}\n");
}

START_TEST(bench_counts_a_floating_product_too) {
    succeed(EVEN_COSTS "kerndial bench --json gemm_float batch=2 m=3 n=1000 k=8");
    ck_assert_has(out, "\"operations\": 96000, \"correct\": true");
}

START_TEST(bench_never_times_a_wrong_result) {
    expect_status(1, RIGGED("generic:1:0! :1:0") "kerndial bench --all --json gemm_i8 m=1 n=64 k=64");
    ck_assert_int_eq(occurrences(out, "\"correct\": false}"), 1);
    ck_assert_int_eq(occurrences(out, "\"selected\": true"), 1);
    ck_assert_has(err, "generic gives a WRONG result");
}

START_TEST(bench_reads_a_trace) {
    succeed("KERNDIAL_TRACE=t " EVEN_COSTS "kerndial bench gemm_i8 m=1,3 n=64 k=32,64");
    succeed("sed 's/$/\\r/' t > saved; " EVEN_COSTS "kerndial bench --trace saved");
    ck_assert_int_eq(occurrences(out, "\ngemm_i8 "), 4);
    ck_assert_has(out, "\ngemm_i8 m=3 n=64 k=32 ");

    write_text("full",
               "# device=cpu dropped=7\ngemm_i8 m=1 n=8 k=8 # count=1\ngemm_i8 k=8 n=8 m=1 # count=2\n");
    succeed(EVEN_COSTS "kerndial bench --trace full");
    ck_assert_int_eq(occurrences(out, "\ngemm_i8 "), 1);
    ck_assert_has(err, "lacks 7 calls");
}

START_TEST(report_tests_and_times_every_kernel) {
    succeed(EVEN_COSTS "kerndial report --quick --op gemm_i8 > report; cat report");
    ck_assert_starts(out, "# kerndial ");
    ck_assert_has(out, "selftest passed");
    ck_assert_lacks(out, KD_SOURCE_DIR);
    succeed("kernels=$(kerndial kernels gemm_i8 | grep -v 'not available' | cut -d ' ' -f 1); for k in "
            "$kernels; do "
            "grep -q \"^gemm_i8 m=.* $k .* 4.00 .* ok\" report || { echo $k; exit 1; }; done");
}

START_TEST(report_times_block_formats) {
    succeed(EVEN_COSTS "kerndial report --quick --op gemm_quant");
    ck_assert_has(out, "\ngemm_quant m=64 n=512 k=512 format=q4_k ");
    ck_assert_lacks(out, "Not timed");
}

START_TEST(report_takes_no_name_for_markup) {
    succeed("cp \"$CONFIGS/cpu.yaml\" $'<b>`x\\n\\xe9.yaml'; " EVEN_COSTS
            "kerndial report --quick --op rope --config *.yaml");
    ck_assert_has(out, "\n- Config: `` <b>`x\\x0a\xc3\xa9.yaml ``\n");
}

START_TEST(report_of_an_unknown_op_starts_no_page) {
    expect_status(2, "kerndial report --op gemm");
    ck_assert_has(err, "gemm_i8");
    ck_assert_str_eq(out, "");
}

START_TEST(the_example_is_right) {
    bool small = _i || *KD_SANITIZE; /* the full sizes would take a sanitizer minutes */
    succeed("KERNDIAL_LIBRARY= kerndial-example %s", small ? "--small cpu" : "");
    ck_assert_has(out, small ? "width 256," : "width 4096,");
    ck_assert_has(out, " on cpu ");
    ck_assert_has(out, "128 tokens");
    ck_assert_int_eq(occurrences(out, "  ok\n"), 16);
}

static const refusal refusals[] = {
    {2, "kerndial selftest --op gemm", "gemm_i8"},
    {2, "kerndial selftest --kernel fastest", "fastest"},
    {2, "kerndial selftest --seed x", "--seed takes a whole number"},
    {1, "kerndial selftest --quick --long", "not both"},
    {1, "kerndial bench", "name a problem"},
    {2, "echo 'gelu rows=1 cols=8 # count=1,000' | kerndial bench --trace /dev/stdin", "count= takes"},
    {2, "kerndial bench m=1 n=1 k=1", "starts with its op"},
    {2, "kerndial bench gemm_i8 m=1 n=1 k=1 softmax rows=1 colls=1", "colls"},
    {2, "kerndial bench gemm_i8 m=1 n=4,096 k=1", "write 4096"},
    {2, "kerndial bench gemm_i8 m=1, n=4 k=1", "empty value"},
    {1, "kerndial bench gemm_i8 m=0 n=4 k=4", "nothing to compute"},
    {1, "kerndial bench gemm_i8 m=1 n=1 k=131072", "131071"},
    {1, "kerndial bench gelu rows=4000000000 cols=1000000", "gelu rows=4000000000"},
    {1, "kerndial bench --sample 1 gelu rows=1 cols=1", "simulated"},
    {1, "kerndial bench --tokens 1 gelu rows=1 cols=1", "--model"},
    {1, "kerndial bench --trace absent", "cannot read absent"},
    {1, "kerndial bench --trace /dev/null", "holds no problems"},
    {1, "kerndial bench --trace \"$(command -v kerndial)\"", "not a text file"},
    {2, "printf '\\ngelu rows=1 cols=x' | kerndial bench --trace /dev/stdin", "/dev/stdin:2: "},
    {1, "kerndial bench gelu rows=$(seq -s, 200) cols=$(seq -s, 200)", "combinations"},
    {1, "kerndial-example tpu", "tpu"},
    {2, "kerndial-example --fast", "usage"},
    {1, "KERNDIAL_LIBRARY=./absent.so kerndial-example", "absent.so"},
};

START_TEST(bad_input_is_refused) {
    expect_refusal(&refusals[_i]);
}

Suite *kd_suite(void) {
    Suite *suite = suite_create("cli bench");
    TCase *tests = shell_case(suite);
    tcase_add_test(tests, selftest_reports_each_kernel);
    tcase_add_test(tests, selftest_says_how_to_repeat_a_failure);
    tcase_add_test(tests, bench_times_each_op_for_real);
    tcase_add_loop_test(tests, bench_derives_rates_from_the_time_with_or_without_graphs, 0, 2);
    tcase_add_test(tests, bench_counts_a_floating_product_too);
    tcase_add_test(tests, bench_never_times_a_wrong_result);
    tcase_add_test(tests, bench_reads_a_trace);
    tcase_add_test(tests, report_tests_and_times_every_kernel);
    tcase_add_test(tests, report_times_block_formats);
    tcase_add_test(tests, report_takes_no_name_for_markup);
    tcase_add_test(tests, report_of_an_unknown_op_starts_no_page);
    tcase_add_loop_test(tests, the_example_is_right, 0, 2);
    tcase_add_loop_test(tests, bad_input_is_refused, 0, COUNT(refusals));
    return suite;
}
