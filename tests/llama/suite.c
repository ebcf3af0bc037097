#include "llama/suite.h"

ggml_fixture fixture;

ggml_backend_reg_t ggml_backend_init(void);

static void keep_log(enum ggml_log_level level, const char *text, void *user) {
    (void)user;
    size_t length = strlen(fixture.log);
    if (level == GGML_LOG_LEVEL_WARN || level == GGML_LOG_LEVEL_ERROR)
        snprintf(fixture.log + length, sizeof fixture.log - length, "%s", text);
}

static void set_up(void) {
    setenv("KERNDIAL_LIBRARY", KD_PLUGIN_PATH, 1);
    setenv("KERNDIAL_DEVICES", "sim:gfx906", 1);
    ggml_log_set(keep_log, NULL);
    ggml_backend_reg_t registry = ggml_backend_init();
    ck_assert_msg(registry, "%s", fixture.log);
    ggml_backend_dev_t device = ggml_backend_reg_dev_get(registry, 0);
    fixture.device = device->context;
    fixture.backend = ggml_backend_dev_init(device, NULL);
    ck_assert_msg(fixture.backend, "%s", fixture.log);
    fixture.cpu = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL);
    fixture.context = ggml_init((struct ggml_init_params){.mem_size = 1 << 20, .no_alloc = true});
    fixture.api = *kd;
    kd = &fixture.api;
}

TCase *fixture_case(const char *name) {
    TCase *tests = tcase_create(name);
    tcase_add_checked_fixture(tests, set_up, NULL);
    return tests;
}

struct ggml_cgraph *graph_of(struct ggml_tensor *result) {
    struct ggml_cgraph *graph = ggml_new_graph(fixture.context);
    ggml_set_output(result);
    ggml_build_forward_expand(graph, result);
    return graph;
}

float *floats_of(const struct ggml_tensor *tensor) {
    float *values = malloc(ggml_nbytes(tensor));
    ggml_backend_tensor_get(tensor, values, 0, ggml_nbytes(tensor));
    return values;
}

Suite *kd_suite(void) {
    if (!kd_is_built("gfx906"))
        kd_skip_suite("KD_GPU_TARGETS leaves out gfx906");
    Suite *suite = suite_create("ggml");
    suite_add_tcase(suite, graph_tests());
    suite_add_tcase(suite, memory_tests());
    suite_add_tcase(suite, recurrent_tests());
    suite_add_tcase(suite, scheduling_tests());
    suite_add_tcase(suite, stream_tests());
    suite_add_tcase(suite, thread_tests());
    return suite;
}
