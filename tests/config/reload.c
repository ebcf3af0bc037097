/* Swapping the rules of a live context changes the kernel, and never a bit of the result. */
#include "gemm.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

/* The reloads alternate between a kernel of each family. */
static const struct {
    const char *device, *arch, *families[2];
} devices[] = {{"cpu", "cpu", {"generic", ""}}, {"sim:gfx90a", "gfx90a", {"dl_", "mfma_"}}};

static void write_rule(const char *path, const char *arch, const char *kernel) {
    write_text(path, GEMM_RULES("%s") "    - use: %s\n", arch, kernel);
}

static const char *last_of_family(kd_context *context, const char *prefix) {
    const char *last = NULL, *name;
    for (int index = 0; next_gemm_kernel(context, prefix, &index, &name);)
        last = !last || strcmp(name, "generic") != 0 ? name : last;
    ck_assert_msg(last, "no kernel named %s... takes " GEMM_PROBLEM, prefix);
    return last;
}

START_TEST(editing_the_file_changes_the_kernel_and_not_the_bits) {
    write_rule("c.yaml", devices[_i].arch, "generic");
    kd_context *context = open_context(devices[_i].device, "c.yaml");
    gemm work = gemm_create(context, 1);
    uint64_t first = api->config_generation(context), edits = 0;
    const char *name;
    for (int index = 0; next_gemm_kernel(context, "", &index, &name); edits++) {
        write_rule("c.yaml", devices[_i].arch, name);
        ck_assert_ok(api->config_reload(context, NULL));
        kd_choice choice;
        ck_assert_msg(gemm_run(&work, &choice), "%s gave other bits", name);
        ck_assert_str_eq(choice.kernel, name);
    }
    ck_assert_uint_gt(edits, 0);
    ck_assert_uint_eq(api->config_generation(context), first + edits);
    gemm_destroy(&work);
    api->context_destroy(context);
}
END_TEST

START_TEST(a_bad_file_leaves_the_old_rules) {
    write_rule("good.yaml", "gfx906", "generic");
    write_rule("bad.yaml", "gfx906", "generik");
    write_rule("foreign.yaml", "gfx908", "generic");
    kd_context *context = open_context("gfx906", "good.yaml");
    uint64_t generation = api->config_generation(context);
    ck_assert_fails(api->config_reload(context, "bad.yaml"), KD_BAD_CONFIG, "bad.yaml:5:12: unknown kernel");
    ck_assert_has(logged(), "error: bad.yaml:5:12: unknown kernel");
    ck_assert_fails(api->config_reload(context, "foreign.yaml"), KD_BAD_CONFIG, "wrong arch");
    ck_assert(!unlink("good.yaml"));
    ck_assert_fails(api->config_reload(context, NULL), KD_IO_ERROR, "good.yaml: cannot read");
    ck_assert_uint_eq(api->config_generation(context), generation);
    ck_assert_has(config_path(context), "/good.yaml");
    ck_assert_int_eq(explain(context, GEMM_PROBLEM).rule, 1);
    api->context_destroy(context);
}
END_TEST

START_TEST(the_source_outlasts_a_change_of_directory) {
    write_rule("c.yaml", "gfx906", "generic");
    kd_context *context = open_context("gfx906", "c.yaml");
    write_text("c.yaml", GEMM_RULES("gfx906"));
    ck_assert(!chdir("/"));
    ck_assert_ok(api->config_reload(context, NULL));
    ck_assert_int_eq(explain(context, GEMM_PROBLEM).rule, 0);
    api->context_destroy(context);
}
END_TEST

static void reload_meanwhile(void *context, int32_t rule, int32_t line, const char *kernel,
                             const char *reason) {
    (void)line, (void)kernel;
    ck_assert_str_eq(reason, formatted("m=4 is not %d", rule));
    ck_assert_ok(api->config_reload(context, "empty.yaml"));
}

START_TEST(explain_keeps_its_rules_through_a_reload) {
    write_text("c.yaml", GEMM_RULES("gfx906") "    - {when: {m: 1}, use: generic}\n"
                                              "    - {when: {m: 2}, use: generic}\n    - use: generic\n");
    write_text("empty.yaml", GEMM_RULES("gfx906"));
    kd_context *context = open_context("gfx906", "c.yaml");
    kd_choice choice = {.size = sizeof choice};
    kd_explain_args args = {sizeof args, GEMM_PROBLEM, .choice = &choice, reload_meanwhile, context};
    ck_assert_ok(api->explain(context, &args));
    ck_assert_int_eq(choice.rule, 3);
    ck_assert_has(config_path(context), "/empty.yaml");
    api->context_destroy(context);
}
END_TEST

START_TEST(a_captured_graph_outlives_its_rules) {
    kd_context *context = open_context(devices[_i].device, NULL);
    gemm work = gemm_create(context, 1);
    kd_graph *graph;
    ck_assert_ok(api->capture_begin(context, work.stream));
    ck_assert_ok(gemm_issue(&work, GEMM_M, (kd_call){0}));
    ck_assert_ok(api->capture_end(context, work.stream, &graph));
    write_rule("c.yaml", devices[_i].arch, "generic");
    ck_assert_ok(api->config_reload(context, "c.yaml"));
    ck_assert_ok(api->graph_launch(context, graph, work.stream));
    ck_assert(gemm_result_is_right(&work));
    ck_assert_ok(api->graph_destroy(context, graph));
    gemm_destroy(&work);
    api->context_destroy(context);
}
END_TEST

enum { THREADS = 4, RELOADS = 1000 };

/* File 0 has its rule on line 5, and file 1 on line 6. */
static struct {
    const char *kernels[2];
    atomic_int served[2], wrong;
    atomic_bool done;
} load;

static void *issue_gemms(void *work) {
    while (!atomic_load(&load.done)) {
        kd_choice choice = {0};
        bool right = gemm_run(work, &choice);
        int file = choice.line == 6;
        atomic_fetch_add(
            right && !strcmp(choice.kernel, load.kernels[file]) ? &load.served[file] : &load.wrong, 1);
        pause_ms(1);
    }
    return NULL;
}

/* Now and then waits for a call to be served by the new rules, so that both kernels surely run. */
static void reload_in_turn(kd_context *context) {
    static const char *const files[] = {"0.yaml", "broken.yaml", "1.yaml", "absent.yaml"};
    static const kd_status statuses[] = {KD_OK, KD_BAD_CONFIG, KD_OK, KD_IO_ERROR};
    for (int reload = 0; reload < RELOADS; reload++) {
        int turn = reload % COUNT(files), served = atomic_load(&load.served[turn / 2]);
        ck_assert_int_eq(api->config_reload(context, files[turn]), statuses[turn]);
        clear_log();
        while (reload % 10 == 0 && atomic_load(&load.served[turn / 2]) == served && !atomic_load(&load.wrong))
            pause_ms(1);
    }
}

START_TEST(four_threads_run_through_a_thousand_reloads) {
    kd_context *context = open_context(devices[_i].device, NULL);
    for (int file = 0; file < 2; file++) {
        load.kernels[file] = last_of_family(context, devices[_i].families[file]);
        write_text(formatted("%d.yaml", file), GEMM_RULES("%s") "%s    - use: %s\n", devices[_i].arch,
                   file ? "\n" : "", load.kernels[file]);
    }
    write_rule("broken.yaml", devices[_i].arch, "generic\n    - use: nope");
    ck_assert_ok(api->config_reload(context, "0.yaml"));
    uint64_t generation = api->config_generation(context);

    gemm work[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        work[i] = gemm_create(context, i);
        ck_assert(!pthread_create(&threads[i], NULL, issue_gemms, &work[i]));
    }
    reload_in_turn(context);
    atomic_store(&load.done, true);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        gemm_destroy(&work[i]);
    }
    ck_assert_int_eq(load.wrong, 0);
    ck_assert(load.served[0] >= RELOADS / 20 && load.served[1] >= RELOADS / 20);
    ck_assert_uint_eq(api->config_generation(context), generation + RELOADS / 2);
    api->context_destroy(context);
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite;
    TCase *tests = new_suite("config-reload", &suite);
    tcase_add_test(tests, a_bad_file_leaves_the_old_rules);
    tcase_add_test(tests, the_source_outlasts_a_change_of_directory);
    tcase_add_test(tests, explain_keeps_its_rules_through_a_reload);
    /* The simulator has nothing to run if KD_GPU_TARGETS leaves gfx90a out. */
    int built = access(KD_BUILD_DIR "/kernels/gfx90a", F_OK) ? 1 : COUNT(devices);
    tcase_add_loop_test(tests, editing_the_file_changes_the_kernel_and_not_the_bits, 0, built);
    tcase_add_loop_test(tests, a_captured_graph_outlives_its_rules, 0, built);
    tcase_add_loop_test(tests, four_threads_run_through_a_thousand_reloads, 0, built);
    return suite;
}
