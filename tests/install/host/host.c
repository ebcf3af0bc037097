/* The smallest host: one softmax on the CPU. It prints the result and the config that it used. */
#include <kerndial/loader.h>

int main(void) {
    kd_plugin plugin;
    const kd_api *api = kd_plugin_open(&plugin, NULL);
    if (!api) {
        fprintf(stderr, "%s\n", plugin.error);
        return 1;
    }

    float row[] = {1, 2};
    kd_tensor x = kd_dense(row, KD_F32, 1, (int64_t[]){2});
    kd_softmax_args args = {.size = sizeof args, .x = &x, .y = &x};
    kd_context_options options = {.size = sizeof options, .device = "cpu"};
    kd_config_info config = {.size = sizeof config};
    kd_context *context = NULL;
    int failed = api->context_create(&options, &context) || api->softmax(context, &args, NULL) ||
                 api->config_info(context, &config);
    if (failed)
        fprintf(stderr, "%s\n", api->last_error());
    else
        printf("%.4f %.4f %s\n", row[0], row[1], config.path);

    api->context_destroy(context);
    kd_plugin_close(&plugin);
    return failed;
}
