/* Where a context's config comes from, and the files that we ship. */
#include "support.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

static void write_config(const char *path, const char *arch) {
    write_text(path, "schema: 1\narch: %s\n", arch);
}

static void expect_source(const char *arch, const char *option, const char *ending) {
    kd_context *context = open_context(arch, option);
    const char *path = config_path(context);
    ck_assert_str_eq(strlen(path) < strlen(ending) ? path : path + strlen(path) - strlen(ending), ending);
    api->context_destroy(context);
}

static void expect_refusal(const char *arch, const char *option, kd_status status, const char *message) {
    kd_context *context = NULL;
    ck_assert_fails(try_open(arch, option, &context), status, message);
    ck_assert(!context);
}

/* Makes `api` that of a copy in a folder with no configs. */
static void move_plugin(kd_plugin *plugin) {
    ck_assert(!mkdir("lib", 0700));
    int from = open(KD_PLUGIN_PATH, O_RDONLY), to = open("lib/copy.so", O_WRONLY | O_CREAT, 0700);
    ck_assert(from >= 0 && to >= 0);
    while (sendfile(to, from, NULL, 1 << 30) > 0)
        continue;
    ck_assert(!close(from) && !close(to));
    api = kd_plugin_open(plugin, "lib/copy.so");
    ck_assert_msg(api, "%s", plugin->error);
}

START_TEST(each_place_yields_to_the_one_before) {
    kd_plugin plugin;
    move_plugin(&plugin);
    expect_source("gfx906", NULL, "embedded:gfx906.yaml");
    ck_assert(!mkdir("lib/kerndial-configs", 0700) && !mkdir("site", 0700));
    write_config("lib/kerndial-configs/gfx906.yaml", "gfx906");
    expect_source("gfx906", NULL, "/lib/kerndial-configs/gfx906.yaml");
    expect_source("gfx908", NULL, "embedded:gfx908.yaml");

    write_config("site/gfx906.yaml", "gfx906");
    write_config("mine.yaml", "gfx906");
    setenv("KERNDIAL_CONFIG", "site", 1);
    expect_source("gfx906", NULL, "/site/gfx906.yaml");
    expect_source("gfx906", "mine.yaml", "/mine.yaml");
    setenv("KERNDIAL_CONFIG", "mine.yaml", 1);
    expect_source("gfx906", NULL, "/mine.yaml");
    expect_source("gfx906", "site/", "/site/gfx906.yaml");
    setenv("KERNDIAL_CONFIG", "", 1);
    expect_source("gfx906", NULL, "/lib/kerndial-configs/gfx906.yaml");
    ck_assert_str_eq(logged(), "");
    kd_plugin_close(&plugin);
}
END_TEST

START_TEST(the_variable_applies_to_the_architectures_it_covers) {
    write_config("gfx906.yaml", "gfx906");
    static const char *const settings[] = {"gfx906.yaml", "."};
    setenv("KERNDIAL_CONFIG", settings[_i], 1);
    expect_source("gfx908", NULL, "/configs/gfx908.yaml");
    ck_assert_str_eq(
        logged(),
        formatted("warning: KERNDIAL_CONFIG=%s does not cover gfx908, which keeps its default rules\n",
                  settings[_i]));
}
END_TEST

START_TEST(a_named_file_that_is_missing_or_wrong_is_an_error) {
    write_config("other.yaml", "gfx908");
    write_config("typo.yaml", "gfx9o6");
    expect_refusal("gfx906", "absent.yaml", KD_IO_ERROR, "absent.yaml: cannot read");
    expect_refusal("gfx906", ".", KD_IO_ERROR, "./gfx906.yaml: cannot read");
    expect_refusal("gfx906", "", KD_INVALID_ARGUMENT, "path is empty");
    expect_refusal("gfx906", "other.yaml", KD_BAD_CONFIG,
                   "other.yaml:2:7: wrong arch: the file is for gfx908");

    setenv("KERNDIAL_CONFIG", "absent.yaml", 1);
    expect_refusal("gfx906", NULL, KD_IO_ERROR, "absent.yaml: cannot read");
    setenv("KERNDIAL_CONFIG", "typo.yaml", 1);
    expect_refusal("gfx906", NULL, KD_BAD_CONFIG, "typo.yaml:2:7: unknown architecture");
    setenv("KERNDIAL_CONFIG", ".", 1);
    ck_assert(!symlink("nowhere", "gfx906.yaml"));
    expect_refusal("gfx906", NULL, KD_IO_ERROR, "gfx906.yaml: cannot read");
    write_config("gfx90a.yaml", "gfx908");
    expect_refusal("gfx90a", NULL, KD_BAD_CONFIG, "wrong arch");
}
END_TEST

START_TEST(later_ampere_and_ada_share_the_file_of_sm_80) {
    expect_source("sm_86", NULL, "/configs/sm_80.yaml");
    write_config("ada.yaml", "sm_89");
    expect_source("sm_89", "ada.yaml", "/ada.yaml");
}
END_TEST

START_TEST(every_architecture_ships_a_faultless_config) {
    const char *arch;
    int count = 0;
    for (; api->arch_name(count, &arch) == KD_OK; count++) {
        ck_assert_ok(check(formatted(KD_SOURCE_DIR "/configs/%s.yaml", arch)));
        ck_assert_msg(!*logged(), "%.2000s", logged());
        expect_source(arch, NULL, formatted("/configs/%s.yaml", arch));
    }
    ck_assert_int_eq(count_entries(KD_SOURCE_DIR "/configs"), count + 1 /* the schema */);
}
END_TEST

START_TEST(a_host_with_no_log_hears_of_a_config_for_another_card) {
    ck_assert(freopen("errors", "w", stderr) && !setvbuf(stderr, NULL, _IONBF, 0));
    write_config("gfx906.yaml", "gfx906");
    setenv("KERNDIAL_CONFIG", "gfx906.yaml", 1);
    api->context_destroy(kd_test_context("cpu", NULL));
    ck_assert_str_eq(
        read_text("errors"),
        "kerndial: KERNDIAL_CONFIG=gfx906.yaml does not cover cpu, which keeps its default rules\n");
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite;
    TCase *tests = new_suite("config-lookup", &suite);
    tcase_add_test(tests, each_place_yields_to_the_one_before);
    tcase_add_loop_test(tests, the_variable_applies_to_the_architectures_it_covers, 0, 2);
    tcase_add_test(tests, a_named_file_that_is_missing_or_wrong_is_an_error);
    tcase_add_test(tests, later_ampere_and_ada_share_the_file_of_sm_80);
    tcase_add_test(tests, every_architecture_ships_a_faultless_config);
    tcase_add_test(tests, a_host_with_no_log_hears_of_a_config_for_another_card);
    return suite;
}
