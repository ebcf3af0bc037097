/* What check says about a file: errors, warnings and limits. */
#include "support.h"

#include <sys/resource.h>

#define TOP "schema: 1\narch: gfx906\n"
#define RULES GEMM_RULES("gfx906")
/* The test starts at line 5, column 14. */
#define WHEN(test) RULES "    - when: {" test "}\n      use: generic\n"

typedef struct finding {
    const char *file, *message;
} finding;

static const finding errors[] = {
    {"", "1:1: the file is empty"},
    {"# only a comment\n", "1:1: the file is empty"},
    {"- a\n", "1:1: expected a map of schema, arch and ops, found a list"},
    {"ELF\x02", "1:4: control characters are not allowed (byte 0x02)"},
    {TOP "# é \x96\n", "3:5: invalid leading UTF-8 octet (byte 0x96); a config is text in UTF-8"},
    {"\xff\xfe?", "1:1: the file cannot be read as UTF-16"},
    {"```yaml\n" TOP "```\n", "1:1: this is a Markdown fence"},
    {"arch: gfx906\n", "1:1: the file lacks 'schema: 1'"},
    {"schema: 1\n", "1:1: the file lacks 'arch'"},
    {"schema: one\narch: cpu\n", "1:9: unknown schema 'one'"},
    {"schema: 2\narch: cpu\nnovelty: 1\nops: {future: []}\n", "1:9: schema 2 is newer than kerndial"},
    {"schema: 1\narch: gfx960\n", "2:7: unknown architecture 'gfx960'; did you mean 'gfx906'?"},
    {TOP "opps:\n", "3:1: unknown key 'opps'; did you mean 'ops'? (valid: schema, arch, ops)"},
    {TOP "Arch: cpu\n", "3:1: duplicate key 'Arch', first given at line 2"},
    {TOP "---\n" TOP, "4:1: a second document starts here"},
    {TOP "ops: [a\n",
     "4:1: did not find expected ',' or ']' while parsing a flow sequence that starts at line 3"},
    {TOP "ops: *none\n", "3:6: no anchor &none ends before this alias"},
    {TOP "ops: &loop {gelu: *loop}\n", "3:19: no anchor &loop ends before this alias"},
    {TOP "ops:\n\tgelu: []\n", "4:1: a tab indents this line"},
    {RULES "    - use: generic\n    \t  when: {}\n", "6:5: a tab indents this line"},
    {TOP "ops:\n  gemm_int8:\n", "4:3: unknown op 'gemm_int8'; did you mean 'gemm_i8'?"},
    {RULES "  gemm_i8:\n", "5:3: duplicate key 'gemm_i8', first given at line 4"},
    {RULES "    use: generic\n", "5:5: expected a list of rules, each starting with '- ', found a map"},
    {RULES "    - generic\n", "5:7: expected a rule, as in {use: generic}, found 'generic'"},
    {RULES "    - when: {m: 1}\n", "5:7: the rule lacks 'use'"},
    {RULES "    - uses: generic\n", "5:7: unknown key 'uses'; did you mean 'use'?"},
    {RULES "    - use:\n", "5:11: expected the name of a kernel, found nothing"},
    {RULES "    - use: dl_gmev\n",
     "5:12: unknown kernel 'dl_gmev' for gemm_i8 on gfx906; did you mean 'dl_gemv'?"},
    {RULES "    - use: \"generic\\0x\"\n", "5:12: unknown kernel 'generic x'"},
    {RULES "    - {use: generic, params: {split_k: 2}}\n", "5:31: unknown parameter 'split_k' for generic"},
    {RULES "    - {use: generic, <<: 1}\n", "5:26: expected a rule"},
    {WHEN("rows: 1"), "5:14: unknown key 'rows' for gemm_i8"},
    {WHEN("m: 1, M: 2"), "5:20: duplicate key 'M'"},
    {WHEN("m:8"), "5:14: 'm:8' needs a space after its colon"},
    {WHEN("m: "), "expected a number, found nothing"},
    {WHEN("m: few"), "5:17: m: 'few' is not a whole number"},
    {WHEN("m: -1"), "5:17: m: -1 is negative"},
    {WHEN("m: 4.096"), "5:17: m: '4.096' is not a whole number; write thousands as 4096 or 4_096"},
    {WHEN("m: 4.000"), "5:17: m: '4.000' is not a whole number"},
    {WHEN("m: 99999999999999999999"), "5:17: m: '99999999999999999999' is too large"},
    {WHEN("m: \"4,096\""), "5:17: m: '4,096' has a comma in it"},
    {WHEN("m: 4,096"), "5:19: a comma splits a number before '096'"},
    {WHEN("m: {max: 16,384}"), "5:26: a comma splits a number before '384'"},
    {WHEN("m: [4,096]"), "5:20: a comma splits a number before '096'"},
    {WHEN("m: []"), "5:17: the list for m is empty"},
    {WHEN("m: [[1]]"), "5:18: expected a number, found a list"},
    {WHEN("m: {}"), "5:17: the range for m needs min, max or multiple_of"},
    {WHEN("m: {mxa: 8}"), "5:18: unknown key 'mxa'; did you mean 'max'?"},
    {WHEN("m: {min: 9, max: 8}"), "5:17: the range for m is empty: min 9 is above max 8"},
    {WHEN("m: {min: 65, max: 127, multiple_of: 64}"), "5:17: the range for m is empty: no multiple of 64"},
    {WHEN("m: {multiple_of: 0}"), "5:17: multiple_of for m must be at least 1"},
    {WHEN("out: fp16"), "5:19: unknown value 'fp16' for out; did you mean 'f16'?"},
    {WHEN("scales: {max: 32}"), "5:22: scales is not a number"},
    {TOP "x-a: &a {use: nope}\nops: {gelu: [*a, *a, *a]}\n", "3:15: unknown kernel 'nope'"},
};

START_TEST(an_error_is_told_once_with_its_place) {
    write_text("c.yaml", "%s", errors[_i].file);
    ck_assert_fails(check("c.yaml"), KD_BAD_CONFIG, errors[_i].message);
    ck_assert_str_eq(logged(), formatted("error: %s\n", api->last_error()));
    ck_assert_int_eq(occurrences(logged(), "c.yaml:"), 1);
}
END_TEST

START_TEST(mfma_on_gfx906_names_where_it_runs) {
    kd_context *cdna = open_context("gfx908", NULL);
    kd_kernel_info kernel = {.size = sizeof kernel, .name = ""};
    for (int index = 0; strncmp(kernel.name, "mfma_", 5) != 0; index++)
        ck_assert_ok(api->kernel_info(cdna, "gemm_i8", index, &kernel));
    write_text("c.yaml", RULES "    - use: %s\n", kernel.name);
    ck_assert_fails(check("c.yaml"), KD_BAD_CONFIG,
                    "c.yaml:5:12: gfx906 lacks the instructions for kernel 'mfma_");
    ck_assert_has(logged(), "runs on gfx908, gfx90a");
    api->context_destroy(cdna);
}
END_TEST

START_TEST(a_parameter_must_be_in_range) {
    kd_context *context = open_context("gfx906", NULL);
    kd_kernel_info kernel = tunable_kernel(context);
    write_text("c.yaml", RULES "    - use: %s\n      params:\n        %s:\n          4294967297\n",
               kernel.name, kernel.params->name);
    ck_assert_fails(check("c.yaml"), KD_BAD_CONFIG,
                    formatted("c.yaml:8:11: %s is 4294967297, outside", kernel.params->name));
    api->context_destroy(context);
}
END_TEST

START_TEST(all_errors_come_at_once_in_the_files_order) {
    write_text("c.yaml",
               RULES "    - {when: {mm: 1, k: {min: 2, max: 1}}, use: nope}\n  sofmax: []\nextra: 1\n");
    ck_assert_int_eq(check("c.yaml"), KD_BAD_CONFIG);
    ck_assert_int_eq(occurrences(logged(), "error: c.yaml:"), 5);
    static const char *const places[] = {
        "c.yaml:5:15:", "c.yaml:5:25:", "c.yaml:5:49:", "c.yaml:6:3:", "c.yaml:7:1:"};
    const char *rest = api->last_error();
    for (int i = 0; i < COUNT(places); i++) {
        ck_assert_has(rest, places[i]);
        rest = strstr(rest, places[i]);
    }
}
END_TEST

static const finding warnings[] = {
    {RULES "    - use: generic\n    - {when: {m: 1}, use: dl_gemv}\n",
     "6:7: rule 2 of gemm_i8 can never win: rule 1 (line 5) takes"},
    {RULES "    - {when: {m: {max: 8}}, use: dl_gemv}\n    - {when: {m: [2, 4]}, use: dl_gemv}\n",
     "6:7: rule 2 of gemm_i8 can never win"},
    {WHEN("k: {multiple_of: 32}") "    - {when: {k: {multiple_of: 64}}, use: generic}\n", "7:7: rule 2 "},
    {WHEN("m: {max: 8}") "    - {when: {m: {min: 9}}, use: generic}\n    - use: generic\n",
     "8:7: rule 3 of gemm_i8 can never win: the rules up to rule 2 (line 7) take"},
    {RULES "    - {when: {layout: strided}, use: dl_gemv}\n",
     "5:7: rule 1 of gemm_i8 can never win: the kernel dl_gemv "},
    {WHEN("k: {min: 131072}"), "5:7: rule 1 of gemm_i8 can never win: no valid call matches it"},
    {RULES "    - {when: {m: {max: 17}}, use: dl_gemv}\n",
     "5:7: rule 1 of gemm_i8 is wider than its kernel: it names m=17, but dl_gemv takes m up to 16"},
    {RULES "    - {when: {m: [1, 32, 64]}, use: dl_gemv}\n",
     "5:7: rule 1 of gemm_i8 is wider than its kernel: it names m=32"},
    {RULES "    - {when: {scales: [row, 32]}, use: dl_128x128}\n",
     "5:7: rule 1 of gemm_i8 is wider than its kernel: it names scales=32"},
    {WHEN("m: [8, 16,384]"), "5:21: 16,384 is read as two numbers"},
};

START_TEST(a_warning_does_not_refuse_the_file) {
    write_text("c.yaml", "%s", warnings[_i].file);
    ck_assert_ok(check("c.yaml"));
    ck_assert_has(logged(), formatted("warning: c.yaml:%s", warnings[_i].message));
    ck_assert_int_eq(occurrences(logged(), "\n"), 1);
}
END_TEST

/* The last rule of each wins only a sliver, or only seems wider than its kernel. */
static const char *const narrow_escapes[] = {
    WHEN("m: {max: 776}") "    - {when: {m: {min: 778}}, use: generic}\n    - use: generic\n",
    WHEN("m: {max: 90}") "    - {when: {m: {min: 92}}, use: generic}\n    - {when: {n: {max: 700}}, use: "
                         "generic}\n"
                         "    - {when: {n: {min: 702}}, use: generic}\n    - use: generic\n",
    WHEN("k: {multiple_of: 64}") "    - {when: {k: {multiple_of: 32}}, use: generic}\n",
    WHEN("compute_units: {max: 60}") "    - use: generic\n",
    WHEN("m: {min: 1}") "    - {when: {m: 0}, use: generic}\n",
    RULES "    - use: dl_gemv\n    - use: generic\n",
    RULES "    - {when: {k: {min: 4097, max: 4200}, scales: 32, a_zero: 32}, use: generic}\n",
    WHEN("m: [64,128,256]"),
    RULES "    - {when: {m: {max: 16}}, use: dl_gemv}\n",
    RULES "    - {when: {m: {max: 23, multiple_of: 8}}, use: dl_gemv}\n",
    WHEN("m: {min: 17}") "    - {when: {m: {max: 64}}, use: dl_gemv}\n",
    RULES "  attention:\n    - {when: {d: {max: 100}, key: [f16, q8_0]}, use: dl_prefill}\n",
};

START_TEST(a_rule_that_can_win_draws_no_warning) {
    write_text("c.yaml", "%s", narrow_escapes[_i]);
    ck_assert_ok(check("c.yaml"));
    ck_assert_str_eq(logged(), "");
}
END_TEST

/* Writes `head`, `count` times `piece`, and `tail`. */
static void write_repeated(const char *head, const char *piece, int count, const char *tail) {
    FILE *file = fopen("c.yaml", "w");
    ck_assert(file);
    fputs(head, file);
    while (count--)
        fputs(piece, file);
    fputs(tail, file);
    ck_assert(!fclose(file));
}

START_TEST(a_flood_of_errors_ends) {
    write_repeated(RULES, "    - use: nope\n", 2000, "");
    ck_assert_fails(check("c.yaml"), KD_BAD_CONFIG, " more; `kerndial check` lists them");
    ck_assert_int_eq(occurrences(logged(), "unknown kernel"), 500);
    ck_assert_has(logged(), "stopping after 500 messages");
}
END_TEST

START_TEST(each_limit_is_exact) {
    enum { MIB = 1 << 20 };
    write_repeated(TOP, "#", MIB - (int)strlen(TOP), "");
    ck_assert_ok(check("c.yaml"));
    write_repeated(TOP, "#", MIB - (int)strlen(TOP), "#");
    ck_assert_fails(check("c.yaml"), KD_BAD_CONFIG, "limit of 1 MiB");

    write_repeated(TOP "x-deep: &deep\n", "- ", 31, "1\n");
    ck_assert_ok(check("c.yaml"));
    write_repeated(TOP "x-deep: &deep\n", "- ", 31, "1\nx-deeper: [*deep]\n");
    ck_assert_fails(check("c.yaml"), KD_BAD_CONFIG, "c.yaml:5:12: nesting exceeds the depth limit of 32");
    write_repeated(TOP "x-deep:\n", "- ", 32, "1\n");
    ck_assert_fails(check("c.yaml"), KD_BAD_CONFIG, "c.yaml:4:63: nesting exceeds the depth limit of 32");

    static const char head[] = TOP "ops:\n  gelu: &rules\n  - &rule {use: generic}\n";
    write_repeated(head, "  - *rule\n", 4999, "  softmax: *rules\n");
    ck_assert_ok(api->config_check("c.yaml", NULL, NULL));
    write_repeated(head, "  - *rule\n", 4999, "  softmax: *rules\n  reduce: [*rule]\n");
    ck_assert_fails(check("c.yaml"), KD_BAD_CONFIG, "limit of 10000 rules");
}
END_TEST

static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

START_TEST(what_is_beyond_the_limits_is_refused_in_little_memory) {
    long before = peak_kib();
    ck_assert_fails(check("/dev/zero"), KD_BAD_CONFIG, "limit of 1 MiB");
    write_repeated("", "[", 1000000, "");
    ck_assert_fails(check("c.yaml"), KD_BAD_CONFIG, "depth limit of 32");
    write_repeated(TOP "x-a: &a [1, 1]\n", "x-a: &a [*a, *a, *a, *a, *a, *a, *a, *a, *a]\n", 30,
                   "ops: {gelu: *a}\n");
    ck_assert_fails(check("c.yaml"), KD_BAD_CONFIG, "after aliases expand");
    write_repeated(TOP "x-a: &a {}\n", "x-a: &a {<<: [*a, *a, *a, *a, *a, *a, *a, *a, *a]}\n", 14,
                   "ops: *a\n");
    ck_assert_fails(check("c.yaml"), KD_BAD_CONFIG, "after aliases expand");
    write_repeated("[", "1,", 500000, "]");
    ck_assert_fails(check("c.yaml"), KD_BAD_CONFIG, "limit of 400000 keys and values");
    if (!*KD_SANITIZE) /* whose own bookkeeping dwarfs ours */
        ck_assert_int_lt(peak_kib() - before, 24 << 10);
}
END_TEST

START_TEST(an_unreadable_file_is_no_config_error) {
    ck_assert_fails(check("absent.yaml"), KD_IO_ERROR, "absent.yaml: cannot read the config: No such file");
    ck_assert_has(logged(), "error: absent.yaml: cannot read");
    ck_assert_fails(check("."), KD_IO_ERROR, "Is a directory");
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite;
    TCase *tests = new_suite("config-diagnostics", &suite);
    tcase_add_loop_test(tests, an_error_is_told_once_with_its_place, 0, COUNT(errors));
    tcase_add_test(tests, mfma_on_gfx906_names_where_it_runs);
    tcase_add_test(tests, a_parameter_must_be_in_range);
    tcase_add_test(tests, all_errors_come_at_once_in_the_files_order);
    tcase_add_loop_test(tests, a_warning_does_not_refuse_the_file, 0, COUNT(warnings));
    tcase_add_loop_test(tests, a_rule_that_can_win_draws_no_warning, 0, COUNT(narrow_escapes));
    tcase_add_test(tests, a_flood_of_errors_ends);
    tcase_add_test(tests, each_limit_is_exact);
    tcase_add_test(tests, what_is_beyond_the_limits_is_refused_in_little_memory);
    tcase_add_test(tests, an_unreadable_file_is_no_config_error);
    return suite;
}
