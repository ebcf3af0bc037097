/* Files as people and their tools save them must choose as the clean file does. */
#include "support.h"

#include <iconv.h>

#define TOP "schema: 1\narch: gfx906\n"
#define RULES GEMM_RULES("gfx906")
#define FIRST "    - when: {m: {max: 8}}\n      use: dl_gemv\n"
#define SECOND "    - when: {k: {min: 4096}, out: [f16, bf16]}\n      use: generic\n"
#define CLEAN RULES FIRST SECOND

static void expect_clean_choices(void) {
    kd_context *context = open_context("gfx906", "c.yaml");
    ck_assert_str_eq(logged(), "");
    kd_choice decode = explain(context, "gemm_i8 m=8 n=4096 k=4096");
    ck_assert_str_eq(decode.kernel, "dl_gemv");
    ck_assert_int_eq(explain(context, "gemm_i8 m=9 n=4096 k=4096 out=bf16").rule, 2);
    explain(context, "gemm_i8 m=9 n=4096 k=4095 out=f16");
    ck_assert_has(lost_rules(), "dl_gemv: m=9 is above max 8\n");
    ck_assert_has(lost_rules(), "generic: k=4095 is below min 4096\n");
    explain(context, "gemm_i8 m=9 n=4096 k=4096");
    ck_assert_has(lost_rules(), "generic: out=f32 is not one of f16, bf16\n");
    api->context_destroy(context);
}

static const char *const spellings[] = {
    CLEAN,
    "%YAML 1.1\n---\n" CLEAN "...\n",
    CLEAN "---\n",
    CLEAN "\x1a",
    CLEAN "  softmax:\n  gelu: []\n  reduce: ~\n  quantize: {}\n",
    "SCHEMA: 1\nArch: GFX906\nOps:\n  GEMM_I8:\n  - {When: {M: {MAX: 8}}, Use: DL_Gemv}\n"
    "  - {WHEN: {K: {Min: 4096}, Out: [F16, BF16]}, USE: Generic}",
    "schema  :  1  \n\t\narch:\tgfx906\t\n\t# note\nops:\n  \" gemm_i8 \":\n    -\twhen: { m : { max :\t8 } "
    "}\n"
    "      use: ' dl_gemv '\t# note\n" SECOND,
    TOP "ops:\n  gemm_i8:\n\xc2\xa0\xc2\xa0\xc2\xa0\xc2\xa0- when:\xc2\xa0{m: {max: 8}}\n      use: "
        "“dl_gemv”\n" SECOND,
    "schema: \"1\"\narch: gfx906\nops:\n  gemm_i8:\n    - {when: {m: {max: '8'}}, use: dl_gemv, params: "
    "}\n" SECOND,
    RULES FIRST "    - {when: {k: {min: 4_096}, out: [bf16, f16]}, use: generic, params: {}}\n",
    RULES "    - {when: {m: {max: 8.0}}, use: !!str dl_gemv}\n    - {when: {k: {min: 0x1000}, out: "
          "[f16,bf16]}, use: generic}\n",
    RULES
    "  - use: >\n      dl_gemv\n    when:\n      m:\n        max: 008\n"
    "  - when:\n      out:\n      - f16\n      - bf16\n      k:\n        min: +4096\n    use: generic\n",
    "{\n\t\"ops\":{\"gemm_i8\":[\n\t\t{\"when\":{\"m\":{\"max\":8}},\"use\":\"dl_gemv\"},\n"
    "\t\t{\"when\":{\"k\":{\"min\":4096},\"out\":[\"f16\",\"bf16\"]},\"use\":\"generic\"}]},\n"
    "\t\"arch\":\"gfx906\",\"schema\":1}",
    "x-few: &few {max: 8}\nx-long: &long {k: {min: 4096}, out: f16}\nx-half: &half {out: [f16, bf16]}\n" RULES
    "    - &first {when: {m: *few}, use: dl_gemv}\n    - {<<: *first, when: {<<: [*half, *long]}, use: "
    "generic}\n",
    "# Декодирование, 解码, فك, 🚀\n# \xe2\x80\xa8 a: [\n# \xc2\x85 b: [\n" CLEAN,
    "x-note: \"say “hi”\"\n" CLEAN,
};

START_TEST(a_spelling_changes_nothing) {
    write_text("c.yaml", "%s", spellings[_i]);
    expect_clean_choices();
}
END_TEST

static void write_encoded(const char *text, const char *encoding, bool marked, const char *line_end) {
    char plain[1024], encoded[4 * sizeof plain], *from = plain, *to = encoded;
    char *end = stpcpy(plain, marked ? "\xef\xbb\xbf" : "");
    for (; *text; text++)
        end = stpcpy(end, *text == '\n' ? line_end : (char[]){*text, '\0'});
    size_t left = (size_t)(end - plain), room = sizeof encoded;
    iconv_t converter = iconv_open(encoding, "UTF-8");
    ck_assert((intptr_t)converter != -1 && iconv(converter, &from, &left, &to, &room) == 0);
    iconv_close(converter);
    write_bytes("c.yaml", encoded, sizeof encoded - room);
}

static const char *const encodings[] = {"UTF-8", "UTF-16LE", "UTF-16BE"};

START_TEST(an_encoding_changes_neither_choices_nor_positions) {
    static const char *const line_ends[] = {"\n", "\r\n", "\r"};
    for (int form = 0; form < 2 * COUNT(line_ends); form++) {
        clear_log();
        write_encoded("# 解码 🚀\n" CLEAN, encodings[_i], _i || form % 2, line_ends[form / 2]);
        expect_clean_choices();
        write_encoded(TOP "x-é🚀: {a: *b}\n", encodings[_i], _i || form % 2, line_ends[form / 2]);
        ck_assert_fails(check("c.yaml"), KD_BAD_CONFIG, "c.yaml:3:11: no anchor");
    }
}
END_TEST

START_TEST(the_text_in_force_is_plain_utf8) {
    write_encoded(CLEAN, "UTF-16BE", true, "\r\n");
    kd_context *context = open_context("gfx906", "c.yaml");
    write_text("c.yaml", TOP);
    char text[sizeof CLEAN] = "untouched";
    ck_assert_fails(api->config_text(context, text, sizeof text - 1), KD_INVALID_ARGUMENT, "too small");
    ck_assert_str_eq(text, "untouched");
    ck_assert_ok(api->config_text(context, text, sizeof text));
    ck_assert_str_eq(text, CLEAN);
    api->context_destroy(context);
}
END_TEST

START_TEST(a_flag_may_be_spelt_as_any_yaml_writer_does) {
    write_text("c.yaml", TOP "ops:\n  quantize:\n    - {when: {given: true, zero: Off}, use: generic}\n");
    kd_context *context = open_context("gfx906", "c.yaml");
    ck_assert_int_eq(explain(context, "quantize rows=1 cols=1 given=1").rule, 1);
    ck_assert_int_eq(explain(context, "quantize rows=1 cols=1 given=yes zero=yes").rule, 0);
    ck_assert_int_eq(explain(context, "quantize rows=1 cols=1").rule, 0);
    api->context_destroy(context);
}
END_TEST

START_TEST(comments_and_the_users_own_keys_stay_as_given) {
    static const char given[] = "# “it’s” 🚀\u00a0\tso\nx-a: “b”\nx-c: |\n  d\te\n" CLEAN;
    write_text("c.yaml", given);
    kd_context *context = open_context("gfx906", "c.yaml");
    char text[sizeof given];
    ck_assert_ok(api->config_text(context, text, sizeof text));
    ck_assert_str_eq(text, given);
    api->context_destroy(context);
}
END_TEST

static const struct {
    const char *encoding, *comment;
} refused[] = {{"WINDOWS-1252", "# Größe – €\n"},
               {"GBK", "# 解码\n"},
               {"UTF-32", "# 🚀\n"},
               {"UTF-32BE", "# 🚀\n"},
               {"UTF-16LE", "# 🚀\n"},
               {"UTF-16BE", "# 🚀\n"}};

START_TEST(another_encoding_is_refused_and_the_changelogs_line_upgrades_it) {
    char text[512];
    snprintf(text, sizeof text, "%s" CLEAN, refused[_i].comment);
    write_encoded(text, refused[_i].encoding, false, "\r\n");
    ck_assert_fails(check("c.yaml"), KD_BAD_CONFIG, "in UTF-8, or in UTF-16 with a byte order mark; iconv");

    /* As it stands for the first encoding, and as the changelog says to change it for the others. */
    ck_assert(!rename("c.yaml", "old.yaml"));
    const char *upgrade = formatted("grep -m1 '^ *iconv ' '%s/CHANGELOG.md' | sed s/%s/%s/ | sh",
                                    KD_SOURCE_DIR, refused[0].encoding, refused[_i].encoding);
    int failed = system(upgrade); /* NOLINT(bugprone-command-processor): the line is for a shell */
    ck_assert(!failed && !rename("new.yaml", "c.yaml"));
    clear_log();
    expect_clean_choices();
    ck_assert_has(read_text("c.yaml"), strtok(text, "\n"));
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite;
    TCase *tests = new_suite("config-forms", &suite);
    tcase_add_loop_test(tests, a_spelling_changes_nothing, 0, COUNT(spellings));
    tcase_add_loop_test(tests, an_encoding_changes_neither_choices_nor_positions, 0, COUNT(encodings));
    tcase_add_test(tests, a_flag_may_be_spelt_as_any_yaml_writer_does);
    tcase_add_test(tests, the_text_in_force_is_plain_utf8);
    tcase_add_test(tests, comments_and_the_users_own_keys_stay_as_given);
    tcase_add_loop_test(tests, another_encoding_is_refused_and_the_changelogs_line_upgrades_it, 0,
                        COUNT(refused));
    return suite;
}
