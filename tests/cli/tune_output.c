/* What kerndial tune makes of the file that it writes, against the rigged plugin's clock. */
#include "shell.h"

#include <signal.h>

#define GENERIC_IS_SLOW RIGGED("generic:40:0 :10:0")
#define GENERIC_IS_FAST RIGGED("generic:10:0 :40:0")
#define TUNE "kerndial tune -o my.yaml "
#define HEAD "schema: 1\narch: cpu\n"

static void write_poor_config(void) {
    write_text("my.yaml", HEAD "ops:\n  gemm_i8:\n    - use: generic\n");
    succeed("cp my.yaml before");
}

static bool selects_generic(const char *problem) {
    succeed("kerndial explain --config my.yaml %s", problem);
    return !strncmp(out, "kernel: generic\n", 16);
}

START_TEST(a_second_run_adds_to_the_first) {
    succeed(GENERIC_IS_SLOW TUNE "gemm_i8 m=1 n=64 k=64");
    succeed("echo '  gelu: [{use: generic}] # by hand' >> my.yaml; cp my.yaml first");
    succeed(GENERIC_IS_SLOW TUNE "gemm_i8 m=1 n=128 k=64 %s", _i ? "--config before" : "");
    ck_assert_int_eq(occurrences(err, "adds to its rules"), _i);
    expect_only_added_lines("first", "my.yaml");
    ck_assert(!selects_generic("gemm_i8 m=1 n=64 k=64"));
    ck_assert(!selects_generic("gemm_i8 m=1 n=128 k=64"));
}

START_TEST(a_superseded_rule_becomes_a_comment) {
    succeed(GENERIC_IS_SLOW TUNE "gemm_i8 m=1 n=64,128 k=64");
    succeed(GENERIC_IS_FAST TUNE "gemm_i8 m=1 n=64,128 k=64");
    ck_assert_lacks(err, "my.yaml:");
    ck_assert(selects_generic("gemm_i8 m=1 n=64 k=64"));
    succeed("cat my.yaml");
    ck_assert_int_eq(occurrences(out, "\n    - when: "), 1);
    ck_assert_int_eq(occurrences(out, "\n    # - when: "), 1);
}

/* Each stops the run during the third of four problems. */
static const struct {
    const char *event, *message, *check;
    int status;
} interruptions[] = {
    {"kill -INT $PPID", "[2/4, ", "cmp before my.yaml", 130},
    {"kill -TERM $PPID", "[2/4, ", "cmp before my.yaml", 143},
    {"kill -KILL $PPID", "[2/4, ", "cmp before my.yaml", 137},
    {"echo \"# mine\" >> my.yaml", "changed while tune ran", "echo '# mine' >> before; cmp before my.yaml",
     1},
};

START_TEST(a_stopped_run_leaves_the_file_and_the_next_resumes) {
    signal(SIGINT, SIG_DFL); /* a job in the background inherits it as ignored */
    expect_status(interruptions[_i].status,
                  "RIGGED_WHEN=m=4 RIGGED_DO='%s' " GENERIC_IS_SLOW TUNE
                  "gemm_i8 m=1,2,4,8 n=64 k=64 || exit $?",
                  interruptions[_i].event);
    ck_assert_has(err, interruptions[_i].message);
    succeed("%s; printf '{\"torn' >> .my.yaml.progress", interruptions[_i].check);

    succeed(GENERIC_IS_SLOW TUNE "gemm_i8 m=1,2,4,8 n=64 k=64");
    ck_assert_has(err, "resuming");
    ck_assert_lacks(err, "m=2");
    ck_assert_int_eq(occurrences(out, " 4.00x\n"), 4);
    expect_only_added_lines("before", "my.yaml");
    succeed("ls -A");
    ck_assert_str_eq(out, "before\nmy.yaml\n");
}

START_TEST(timings_against_other_rules_are_not_resumed) {
    expect_status(143, "RIGGED_WHEN=m=2 RIGGED_DO='kill $PPID' " GENERIC_IS_SLOW TUNE
                       "gemm_i8 m=1,2 n=64 k=64 || exit $?");
    succeed("rm my.yaml; " GENERIC_IS_SLOW TUNE "gemm_i8 m=1,2 n=64 k=64");
    ck_assert_lacks(err, "resuming");
}

#define GELU_RULE "{when: {rows: 7}, use: generic}"
#define GEMM_RULE "{when: {m: 9}, use: generic}"

/* Each gives gelu, and gemm_i8 at m=1 and m=9, to generic. */
static const char *const styles[] = {
    "{schema: 1, arch: cpu, ops: {gelu: [" GELU_RULE "], gemm_i8: []}}",
    "{schema: 1, arch: cpu, ops: {gemm_i8: , gelu: [" GELU_RULE "],}}",
    "\xef\xbb\xbf--- # \xe4\xb8\xad\r\nOps:\r\n GEMM_I8:\r\n Gelu:\r\n - When:\r\n    rows: ' 7'\r\n   Use: "
    "generic\r\n"
    "Schema: 1\r\nArch: CPU\r\n",
    "---\n---\n" HEAD "ops:\n  gelu: [" GELU_RULE "]\n  gemm_i8: ~ # none\n...\n",
    HEAD "ops:\n  gelu: [" GELU_RULE "]\n  gemm_i8:\n  - " GEMM_RULE,
    HEAD "ops:\n  gemm_i8: >-\n    null\n  gelu: [" GELU_RULE "]\n",
    "x-all: &all [" GEMM_RULE "]\n" HEAD "ops:\n  gemm_float: *all\n  gemm_i8: *all\n  gelu: [" GELU_RULE
    "]\n",
    HEAD "ops:\n  gemm_i8:\n    &all\n    - " GEMM_RULE "\n  gemm_float: *all\n  gelu: [" GELU_RULE "]\n",
    HEAD "ops: &ops\n  gemm_i8: &none\n  gemm_float: *none\n  gelu: [" GELU_RULE "]\nx-copy: *ops\n",
    "x-a: &a {gelu: [" GELU_RULE
    "], gemm_i8: [{<<: {use: generic}, when: {m: 1_000}}]}\n<<: {schema: 1, arch: cpu}\n"
    "ops:\n  <<: *a\n",
    "x-a: &a {gelu: [" GELU_RULE "], gemm_i8: []}\n" HEAD "ops: *a\n",
    "<<: {ops: {gelu: [" GELU_RULE "], gemm_i8: []}}\n" HEAD "x-last: |+\n  text\n\n",
    "x-a: &n 9\nx-b: &b [{when: {m: *n}, use: generic}]\nx-c: &n 7\n" HEAD
    "ops:\n  gemm_i8: *b\n  gelu: [{when: {rows: *n}, use: generic}]\n",
};

START_TEST(rules_survive_in_any_style) {
    write_text("my.yaml", styles[_i / 2]);
    if (_i % 2)
        succeed("sed '1s/^\xef\xbb\xbf//' my.yaml | iconv -f UTF-8 -t UTF-16 > wide; mv wide my.yaml");
    static const char others[] = "for p in 'gelu rows=7 cols=8' 'gelu rows=8 cols=8' 'gemm_float m=9 n=8 "
                                 "k=8' 'gemm_float m=7 n=8 k=8'; do "
                                 "kerndial explain --config my.yaml $p; done | sed -E 's/:[0-9]+//'";
    succeed("%s > before; kerndial explain --config my.yaml gemm_i8 m=9 n=8 k=8", others);
    bool had_rule = strstr(out, "rule: 1 at");

    succeed(GENERIC_IS_SLOW TUNE "gemm_i8 m=1 n=64 k=64");
    ck_assert(!selects_generic("gemm_i8 m=1 n=64 k=64"));
    ck_assert(selects_generic("gemm_i8 m=9 n=8 k=8"));
    ck_assert_has(out, had_rule ? "\nrule: 2 at" : "\nrule: none");
    succeed("%s | diff before -", others);
}

START_TEST(json_stays_json) {
    write_text("my.yaml", "{\"schema\": 1, \"arch\": \"cpu\", \"ops\": {\"gelu\": []}}");
    succeed(GENERIC_IS_FAST TUNE "gemm_i8 m=1,2 n=64,128 k=64");
    ck_assert(selects_generic("gemm_i8 m=1 n=64 k=64"));
    succeed("python3 -m json.tool my.yaml");
}

START_TEST(text_stays_as_given) {
    write_text("before", "# \xf0\x9f\xa6\x99 \xe2\x80\x9c"
                         "curly\xe2\x80\x9d\xc2\xa0\n" HEAD "x-v: \"1\"\nx-note: \"team #7\"\n"
                         "x-block: |\n  one # two\n\n    three\nx-folded: >-\n  a\n  b\n\t\n"
                         "ops:\xe2\x80\x8b\n\n \xc2\xa0 gemm_i8:   # here\n\n         # \xe4\xb8\xad\n    "
                         "\xc2\xa0 -   use:\xc2\xa0'generic'\n");
    succeed("sed -i '%s' before; cp before my.yaml", _i ? "1s/^/\xef\xbb\xbf/; s/$/\\r/" : "");
    succeed(GENERIC_IS_SLOW TUNE "gemm_i8 m=1 n=64 k=64");
    ck_assert(!selects_generic("gemm_i8 m=1 n=64 k=64"));
    expect_only_added_lines("before", "my.yaml");
    succeed("cat my.yaml");
    ck_assert_int_eq(occurrences(out, "\r\n"), _i ? occurrences(out, "\n") : 0);
}

START_TEST(a_long_list_stays_an_alias) {
    succeed("{ echo \"x-sizes: &sizes [$(seq -s, 1000001 1001000)]\"; echo 'x-rules: &rules'; "
            "for n in $(seq 140); do echo \"  - {when: {m: *sizes, n: $n}, use: generic}\"; done; "
            "printf '" HEAD "ops:\\n  gemm_i8: *rules\\n'; } > my.yaml");
    succeed(GENERIC_IS_SLOW TUNE "gemm_i8 m=1 n=64 k=64");
    ck_assert(selects_generic("gemm_i8 m=1000001 n=140 k=8"));
    ck_assert_has(out, "\nrule: 141 at");
}

static const char *const without_gemm[] = {HEAD,
                                           "schema: 1\narch: cpu",
                                           HEAD "ops:\n",
                                           HEAD "ops: {}\n",
                                           HEAD "ops:\n  gelu:\n    - use: generic\n# The end.\n",
                                           ""};

START_TEST(an_op_keeps_the_shipped_rules_for_other_problems) {
    static const char others[] =
        "for m in 2 8 16 512; do kerndial explain --config %s gemm_i8 m=$m n=64 k=64; done | grep ^kernel %s";
    write_text("my.yaml", without_gemm[_i]);
    succeed(GENERIC_IS_FAST TUNE "gemm_i8 m=1 n=64 k=64");
    ck_assert(selects_generic("gemm_i8 m=1 n=64 k=64"));
    succeed(others, "\"$CONFIGS\"", "> shipped");
    succeed(others, "my.yaml", "| diff shipped -");
}

START_TEST(the_embedded_config_is_the_start_of_a_new_file) {
    succeed("cp '%s' '%s' .; ./kerndial tune -o new.yaml --budget 1e-12 gelu rows=1 cols=8", KD_CLI_PATH,
            KD_PLUGIN_PATH);
    succeed("cmp \"$CONFIGS/cpu.yaml\" new.yaml");
}

#define GELU " gelu rows=1 cols=8"

static const refusal refusals[] = {
    {1, "kerndial tune --trace trace -o trace", "trace is not a valid config for cpu"},
    {1, "kerndial tune --model config.json -o config.json", "config.json is not a valid config"},
    {1, "kerndial tune -o card.yaml" GELU, "gfx906"},
    {1, "kerndial tune -o gfx906.yaml" GELU, "named for another architecture"},
    {1, "kerndial tune" GELU, "-o FILE"},
    {1, "kerndial tune -o absent/new.yaml" GELU, "cannot write absent/new.yaml"},
    {1, "kerndial tune -o /dev/null" GELU, "not a regular file"},
    {1, TUNE "--budget 1e-12" GELU " > /dev/full", "standard output"},
    /* Given a TMPDIR, ThreadSanitizer writes a file there before main. */
    {1, "(ulimit -f 0; TMPDIR=/none " TUNE "--budget 1e-12" GELU ") 2>&1 | cat >&2", "too large"},
};

START_TEST(no_file_is_destroyed) {
    write_text("trace", "# kerndial trace 1\ngelu rows=1 cols=8 # count=1\n");
    write_text("config.json", "{\"model_type\": \"llama\"}");
    write_text("card.yaml", "schema: 1\narch: gfx906\n");
    expect_refusal(&refusals[_i]);
}

Suite *kd_suite(void) {
    require_a_choice_of_gemm();
    Suite *suite = suite_create("cli tune's output");
    TCase *tests = shell_case(suite);
    tcase_add_checked_fixture(tests, write_poor_config, NULL);
    tcase_add_loop_test(tests, a_second_run_adds_to_the_first, 0, 2);
    tcase_add_test(tests, a_superseded_rule_becomes_a_comment);
    tcase_add_loop_test(tests, a_stopped_run_leaves_the_file_and_the_next_resumes, 0, COUNT(interruptions));
    tcase_add_test(tests, timings_against_other_rules_are_not_resumed);
    tcase_add_loop_test(tests, rules_survive_in_any_style, 0, 2 * COUNT(styles));
    tcase_add_test(tests, json_stays_json);
    tcase_add_loop_test(tests, text_stays_as_given, 0, 2);
    tcase_add_test(tests, a_long_list_stays_an_alias);
    tcase_add_loop_test(tests, an_op_keeps_the_shipped_rules_for_other_problems, 0, COUNT(without_gemm));
    tcase_add_test(tests, the_embedded_config_is_the_start_of_a_new_file);
    tcase_add_loop_test(tests, no_file_is_destroyed, 0, COUNT(refusals));
    return suite;
}
