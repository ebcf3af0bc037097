/* Help, finding the plugin, devices, kernels, check and explain. */
#include "shell.h"

static const char *const commands[] = {"serve", "devices",  "kernels", "check", "explain",
                                       "run",   "selftest", "bench",   "tune",  "report"};

static const char two_rules[] = "schema: 1\n"
                                "arch: gfx906\n"
                                "ops:\n"
                                "  gemm_i8:\n"
                                "    - when: {m: {max: 8}}\n"
                                "      use: dl_gemv\n"
                                "    - use: generic\n";

START_TEST(help_needs_no_plugin) {
    succeed("KERNDIAL_LIBRARY=absent.so kerndial %s --help", commands[_i]);
    ck_assert_starts(out, "usage: kerndial ");
    succeed("kerndial help %s > a && kerndial %s -h | tee b && cmp a b", commands[_i], commands[_i]);
    ck_assert_has(out, commands[_i]);
    succeed("kerndial --help");
    ck_assert_has(out, commands[_i]);
    succeed("kerndial %s --version", commands[_i]);
    ck_assert_starts(out, "kerndial " KD_VERSION);
}

START_TEST(version_is_the_plugins) {
    succeed("kerndial --version");
    ck_assert_has(out, kd_test_api()->version);
}

START_TEST(an_installed_tree_can_move) {
    succeed("mkdir -p a/bin a/lib && cp '%s' a/bin && cp '%s' a/lib && mv a b && b/bin/kerndial devices",
            KD_CLI_PATH, KD_PLUGIN_PATH);
    ck_assert_starts(out, "cpu ");
    expect_status(1, "mv b/lib b/elsewhere && b/bin/kerndial devices");
    ck_assert_has(err, "KERNDIAL_LIBRARY");
    succeed("KERNDIAL_LIBRARY=b/elsewhere/libkerndial.so b/bin/kerndial devices");
}

START_TEST(devices_says_why_a_gpu_is_missing) {
    succeed("unset KERNDIAL_DEVICES; KERNDIAL_HIP_LIBRARY=./absent.so kerndial devices");
    ck_assert_has(out, "cpu ");
    ck_assert_lacks(out, "hip:");
    ck_assert_has(err, "no HIP device");
    ck_assert_has(err, "absent.so");
}

START_TEST(kernels_gives_one_a_line) {
    kd_context_options options = {.size = sizeof options, .arch = "gfx906"};
    kd_context *context;
    ck_assert_ok(kd_test_api()->context_create(&options, &context));
    succeed("kerndial kernels --arch gfx906 gemm_i8");
    const char *line = out;
    kd_kernel_info kernel = {.size = sizeof kernel};
    for (int i = 0; kd_test_api()->kernel_info(context, "gemm_i8", i, &kernel) == KD_OK; i++) {
        ck_assert_starts(line, kernel.name);
        ck_assert_int_eq(line[strlen(kernel.name)], ' ');
        for (int param = 0; param < kernel.param_count; param++)
            ck_assert_has(line, kernel.params[param].name);
        line = strchrnul(line, '\n') + 1;
    }
    kd_test_api()->context_destroy(context);
    ck_assert_str_eq(line, "");
    ck_assert_has(out, "dl_gemv");
    ck_assert_lacks(out, "mfma_");

    succeed("kerndial kernels --arch=gfx90a");
    ck_assert_has(out, "\nmfma_");
    succeed("kerndial kernels");
    ck_assert_has(out, " softmax_backward ");
}

START_TEST(check_goes_through_every_file) {
    succeed("kerndial check \"$CONFIGS\"/*.yaml");
    ck_assert_has(out, "gfx906.yaml: ok");
    ck_assert_str_eq(err, "");

    write_text("good.yaml", two_rules);
    expect_status(
        1, "sed 's/dl_gemv/dl_gemw/; s/max/mux/' good.yaml > bad.yaml; kerndial check bad.yaml good.yaml");
    ck_assert_int_eq(occurrences(err, "bad.yaml:5:"), 1);
    ck_assert_int_eq(occurrences(err, "bad.yaml:6:12:"), 1);
    ck_assert_str_eq(out, "good.yaml: ok\n");

    succeed("echo '    - use: dl_gemv' >> good.yaml; kerndial check good.yaml");
    ck_assert_has(err, "good.yaml:8:");
}

START_TEST(check_takes_a_folder) {
    succeed("kerndial check \"$CONFIGS\" > folder && ls \"$CONFIGS\"/*.yaml | sed 's/$/: ok/' | sort | "
            "diff - <(sort folder)");
    ck_assert_str_eq(err, "");

    write_text("mine.yaml", two_rules);
    succeed("mkdir set && touch set/notes.txt set/.hidden.yaml && cp mine.yaml set && cp mine.yaml "
            "set/gfx906.yaml && "
            "kerndial check set/");
    ck_assert_str_eq(out, "set/gfx906.yaml: ok\nset/mine.yaml: ok\n");

    expect_status(1, "cp mine.yaml set/gfx908.yaml; echo 'ops: [' > set/a.yaml; kerndial check set");
    ck_assert_str_eq(out, "set/gfx906.yaml: ok\nset/mine.yaml: ok\n");
    ck_assert_has(err, "set/a.yaml:");
    ck_assert_has(err, "set/gfx908.yaml:2:");
}

START_TEST(only_check_warns_of_a_wide_rule) {
    write_text("two.yaml", two_rules);
    succeed("sed -i 's/max: 8/max: 64/' two.yaml; kerndial check two.yaml");
    ck_assert_starts(err, "two.yaml:5:7: ");
    ck_assert_has(err, "wider than its kernel");
    succeed("kerndial explain --arch gfx906 --config two.yaml gemm_i8 m=1 n=64 k=64");
    ck_assert_str_eq(err, "");
}

START_TEST(explain_sums_up_a_trace) {
    write_text("two.yaml", two_rules);
    write_text("t", "# kerndial trace 1\n"
                    "gemm_i8 m=1 n=64 k=64 # count=600 kernel=generic rule=0\n"
                    "gemm_i8 m=9 n=64 k=64 # count=30 kernel=dl_gemv rule=1\n"
                    "gemm_i8 m=9 n=64 k=64 layout=strided # count=4\n"
                    "rope rows=8 cols=64 # count=50\n");
    succeed("kerndial explain --arch gfx906 --config two.yaml --trace t | tr -s ' '");
    ck_assert_has(out, "\ngemm_i8 m=1 n=64 k=64 600 dl_gemv 1 at /");
    ck_assert_has(out,
                  "\ngeneric on gfx906: 3 of 4 problems, 84 of 684 calls\n"
                  " rope: 1 problem, 50 calls; no other kernel accepts it\n"
                  " gemm_i8: 2 problems, 34 calls; a rule could give 1 to another kernel, such as dl_gemv\n");

    succeed("kerndial explain --arch gfx906 --config two.yaml --trace t --json");
    ck_assert_int_eq(occurrences(out, "\n"), 5);
    ck_assert_has(out, "\"calls\": 600, ");
    ck_assert_has(out, "\"problems\": 4, \"calls\": 684, \"generic\": [{\"op\": \"rope\", ");
    ck_assert_has(out, "{\"op\": \"gemm_i8\", \"problems\": 2, \"calls\": 34, \"avoidable\": 1}]}\n");
}

START_TEST(explain_sums_up_a_model) {
    write_text("two.yaml", two_rules);
    succeed("kerndial explain --arch gfx906 --config two.yaml --model llama3-8b --tokens 1,512 scales=row");
    ck_assert_has(out, "\n  gemm_i8: 4 problems; a rule could give 4 ");
    succeed("kerndial explain --arch gfx906 --model llama3-8b");
    ck_assert_has(out, "\ngeneric on gfx906: 0 of ");
}

START_TEST(explain_names_the_rule_and_those_that_lost) {
    write_text("two.yaml", two_rules);
    succeed("kerndial explain --arch gfx906 --config two.yaml gemm_i8 m=1 n=4096 k=14336");
    ck_assert_starts(out, "kernel: dl_gemv\n");
    ck_assert_has(out, "two.yaml:5\n");
    ck_assert_lacks(out, "lost");

    succeed("kerndial explain 'gemm_i8 m=9 n=4096 k=14336' --config two.yaml --arch gfx906");
    ck_assert_starts(out, "kernel: generic\n");
    ck_assert_has(out, "two.yaml:7\n");
    ck_assert_has(out, "lost: rule 1 at ");

    succeed("kerndial explain --arch gfx906 --config two.yaml gemm_i8 m=1 n=64 k=64 kernel=generic");
    ck_assert_starts(out, "kernel: generic\n");
}

START_TEST(explain_gives_json) {
    write_text("a\"b.yaml", two_rules);
    succeed("kerndial explain --json --arch gfx906 --config 'a\"b.yaml' gemm_i8 m=9 n=64 k=64");
    ck_assert_starts(out, "{\"kernel\": \"generic\", \"params\": {}, ");
    ck_assert_has(out, "a\\\"b.yaml\", \"rule\": 2, \"line\": 7, ");
    ck_assert_has(out, "\"lost\": [{\"rule\": 1, \"line\": 5, \"kernel\": \"dl_gemv\", \"reason\": \"");
    ck_assert_has(out, "\"}]}\n");
}

START_TEST(json_is_utf8_whatever_the_path) {
    write_text("\xe4\xb8\xad caf\xe9.yaml", two_rules);
    succeed("kerndial explain --json --arch gfx906 --config *.yaml gemm_i8 m=9 n=64 k=64");
    ck_assert_has(out, "/\xe4\xb8\xad caf\xc3\xa9.yaml\"");
}

START_TEST(explain_names_the_file_of_an_inherited_rule) {
    write_text("two.yaml", two_rules);
    succeed("kerndial explain --arch gfx906 --config two.yaml gelu rows=1 cols=4096");
    ck_assert_has(out, " at embedded:gfx906.yaml:");
    ck_assert_lacks(out, "two.yaml");
}

START_TEST(a_gpu_that_cannot_be_used_gets_one_line) {
    static const char hidden[] =
        "unset KERNDIAL_DEVICES; export CUDA_VISIBLE_DEVICES=-1 KERNDIAL_HIP_LIBRARY=./absent.so; ";
    static const char *const uses[] = {"explain gelu rows=1 cols=8", "tune gelu rows=1 cols=8 -o new.yaml"};
    succeed("%s kerndial %s", hidden, uses[_i]);
    ck_assert_int_eq(occurrences(err, "using the CPU"), 1);
    ck_assert_has(err, "absent.so");
    succeed("%s kerndial %s --device cpu", hidden, uses[_i]);
    ck_assert_lacks(err, "using the CPU");
}

static const refusal refusals[] = {
    {2, "kerndial", "usage"},
    {2, "kerndial tunes", "unknown command 'tunes'"},
    {2, "kerndial help tunes", "unknown command 'tunes'"},
    {2, "kerndial devices --json", "unknown flag '--json'"},
    {2, "kerndial tune -o", "--output needs a value"},
    {2, "kerndial devices -o x", "unknown flag '-o'"},
    {2, "kerndial devices cpu", "unexpected 'cpu'"},
    {2, "KERNDIAL_DEVICES=tpu kerndial devices", "tpu"},
    {1, "KERNDIAL_LIBRARY=./absent.so kerndial devices", "absent.so"},
    {1, "kerndial devices > /dev/full", "standard output"},
    {2, "kerndial kernels --arch", "needs a value"},
    {2, "kerndial kernels --arch gfx907", "gfx907"},
    {2, "kerndial kernels --arch gfx906 gemm", "gemm"},
    {2, "kerndial kernels --arch gfx906 gelu softmax", "one op"},
    {1, "kerndial kernels --arch gfx906 --arch gfx908", "twice"},
    {1, "kerndial kernels --arch gfx906 --device cpu", "not both"},
    {1, "kerndial check", "needs a file"},
    {1, "kerndial check absent.yaml", "absent.yaml"},
    {1, "kerndial check \"$CONFIGS/../abi\"", "no .yaml file"},
    {1, "kerndial explain --arch gfx906 --trace absent", "absent"},
    {1, "kerndial explain --arch gfx906 --tokens 1 gemm_i8 m=1 n=1 k=1", "goes with --model"},
    {1, "kerndial explain --arch gfx906", "a problem is needed"},
    {1, "kerndial explain --arch gfx906 gemm_i8 m=1", "n, k"},
    {2, "kerndial explain --arch gfx906 gemm m=1 n=1 k=1", "gemm_i8"},
    {2, "kerndial explain --arch gfx906 gemm_i8 m=1 n=1 k=1 q=2", "'q'"},
    {2, "kerndial explain --arch gfx906 gemm_i8 m=one n=1 k=1", "one"},
    {2, "kerndial explain --arch gfx906 gemm_i8 m=1 n=1 k=1 kernel=fast", "fast"},
    {2, "kerndial explain --arch gfx906 --json=yes gemm_i8 m=1 n=1 k=1", "takes no value"},
    {1, "kerndial explain --arch gfx906 --config absent.yaml gemm_i8 m=1 n=1 k=1", "absent.yaml"},
    {1, "kerndial explain --arch gfx906 --config \"$CONFIGS/gfx908.yaml\" gemm_i8 m=1 n=1 k=1", "gfx908"},
};

START_TEST(bad_input_is_refused) {
    expect_refusal(&refusals[_i]);
}

Suite *kd_suite(void) {
    Suite *suite = suite_create("cli commands");
    TCase *tests = shell_case(suite);
    tcase_add_loop_test(tests, help_needs_no_plugin, 0, COUNT(commands));
    tcase_add_test(tests, version_is_the_plugins);
    tcase_add_test(tests, an_installed_tree_can_move);
    tcase_add_test(tests, devices_says_why_a_gpu_is_missing);
    tcase_add_test(tests, kernels_gives_one_a_line);
    tcase_add_test(tests, check_goes_through_every_file);
    tcase_add_test(tests, check_takes_a_folder);
    tcase_add_test(tests, only_check_warns_of_a_wide_rule);
    tcase_add_test(tests, explain_sums_up_a_trace);
    tcase_add_test(tests, explain_sums_up_a_model);
    tcase_add_test(tests, explain_names_the_rule_and_those_that_lost);
    tcase_add_test(tests, explain_gives_json);
    tcase_add_test(tests, json_is_utf8_whatever_the_path);
    tcase_add_test(tests, explain_names_the_file_of_an_inherited_rule);
    tcase_add_loop_test(tests, a_gpu_that_cannot_be_used_gets_one_line, 0, 2);
    tcase_add_loop_test(tests, bad_input_is_refused, 0, COUNT(refusals));
    return suite;
}
