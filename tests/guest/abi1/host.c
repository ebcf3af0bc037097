/* A host of the first release. It calls every op and reads every kind of result, in the folder of its
 * configs.
 */
#include <kerndial/loader.h>
#include <math.h>

static const kd_api *api;
static kd_context *context;

static void require(int holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "failed: %s (last error: %s)\n", what, api->last_error());
        exit(EXIT_FAILURE);
    }
}

#define REQUIRE(condition) require(condition, #condition)
#define VIEW(data, dtype, rows, cols) (&(kd_tensor){data, dtype, 2, {rows, cols}, {cols, 1}})
#define PAIR(first, second) VIEW(((float[]){first, second}), KD_F32, 1, 2)
#define RUN(op, ...) \
    REQUIRE(api->op(context, &(kd_##op##_args){sizeof(kd_##op##_args), __VA_ARGS__}, NULL) == KD_OK)
#define GIVES(first, second, op, ...) \
    RUN(op, __VA_ARGS__),             \
        require(fabs((double)out[0] - (first)) < 1e-5 && fabs((double)out[1] - (second)) < 1e-5, #op)

static void call_ops(void) {
    float out[2] = {0}, scale = 0;
    int8_t codes[2] = {0};
    const kd_tensor *y = VIEW(out, KD_F32, 1, 2), *column = VIEW(out, KD_F32, 2, 1);
    const kd_tensor *swap = &(kd_tensor){(int32_t[]){1, 0}, KD_I32, 1, {2}, {1}};
    GIVES(0.268941421, 0.731058579, softmax, .x = PAIR(1, 2), .y = y);
    GIVES(-0.375, 0.375, softmax_backward, .y = PAIR(0.25, 0.75), .dy = PAIR(1, 3), .dx = y);
    GIVES(3, 4, reduce, .x = PAIR(-3, 4), .y = y, .axes = KD_AXIS(0), .op = KD_REDUCE_NORM2);
    GIVES(0, 0.841191991, gelu, .x = PAIR(0, 1), .y = y, .form = KD_GELU_TANH);
    GIVES(1, 3, gelu_backward, .x = PAIR(0, 20), .dy = PAIR(2, 3), .dx = y);
    RUN(quantize, .x = PAIR(254, -4), .q = VIEW(codes, KD_I8, 1, 2), .scale = VIEW(&scale, KD_F32, 1, 1));
    GIVES(254, 0, gemm_i8, .a = VIEW(codes, KD_I8, 1, 2), .b = VIEW(((int8_t[]){1, 0, 0, 1}), KD_I8, 2, 2),
          .c = y, .a_scale = VIEW(&scale, KD_F32, 1, 1), .act = KD_ACT_RELU);
    GIVES(-0.5, 0.5, norm, .x = PAIR(1, 3), .y = y, .eps = 3, .kind = KD_NORM_LAYER);
    GIVES(3, 8, elementwise, .a = PAIR(1, 2), .b = PAIR(3, 4), .y = y, .op = KD_ELEMENTWISE_MUL);
    GIVES(cos(1), sin(1), rope, .x = PAIR(1, 0), .y = y, .positions = &(kd_tensor){&(int32_t){1}, KD_I32});
    GIVES(6, 5, gather, .x = VIEW(((float[]){5, 6}), KD_F32, 2, 1), .y = column, .indices = swap);
    GIVES(8, 7, scatter, .x = VIEW(((float[]){7, 8}), KD_F32, 2, 1), .y = column, .indices = swap);
    GIVES(6, 8, gemm_float, .a = VIEW(&scale, KD_F32, 1, 1), .b = VIEW(((float[]){3, 4}), KD_F32, 2, 1),
          .c = y);
}

static void run_on_the_cpu(void) {
    kd_context_options options = {.size = sizeof options, .device = "cpu", .config = ".", .threads = 2};
    kd_device_info device = {.size = sizeof device};
    kd_config_info config = {.size = sizeof config};
    REQUIRE(api->context_create(&options, &context) == KD_OK);
    REQUIRE(api->context_device(context, &device) == KD_OK && device.compute_units == 2);
    REQUIRE(api->config_info(context, &config) == KD_OK && strstr(config.path, "cpu.yaml"));
    REQUIRE(api->trace_start(context, "server.trace") == KD_OK);
    call_ops();
    REQUIRE(api->trace_stop(context) == KD_OK);
    api->context_destroy(context);
}

static void explain_for_a_card(void) {
    kd_context_options options = {.size = sizeof options, .arch = "gfx90a", .config = "gfx90a.yaml"};
    kd_choice choice = {.size = sizeof choice};
    kd_explain_args args = {.size = sizeof args, .problem = "gemm_i8 m=24 n=4096 k=4096", .choice = &choice};
    kd_kernel_info kernel = {.size = sizeof kernel};
    kd_op_info op = {.size = sizeof op};
    kd_key_info key = {.size = sizeof key};
    REQUIRE(api->context_create(&options, &context) == KD_OK);
    REQUIRE(api->explain(context, &args) == KD_OK && choice.rule == 2 && choice.line == 7);
    REQUIRE(!strcmp(choice.kernel, "mfma_64x64") && strstr(choice.params, "split_k=4"));
    REQUIRE(api->op_info(0, &op) == KD_OK && op.key_count > 0);
    REQUIRE(api->key_info("gemm_i8", 0, &key) == KD_OK && !strcmp(key.name, "m") && key.required);
    REQUIRE(api->kernel_info(context, op.name, 0, &kernel) == KD_OK && kernel.available);
    api->context_destroy(context);
}

int main(int count, char **arguments) {
    kd_plugin plugin;
    api = kd_plugin_open(&plugin, count > 1 ? arguments[1] : NULL);
    if (!api) {
        fprintf(stderr, "%s\n", plugin.error);
        return EXIT_FAILURE;
    }
    REQUIRE(api->size >= sizeof *api);
    run_on_the_cpu();
    explain_for_a_card();
    kd_plugin_close(&plugin);
    return EXIT_SUCCESS;
}
