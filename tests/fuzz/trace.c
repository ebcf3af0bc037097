/* Any bytes as a trace: refused at the start, or else rewritten as one that the next start takes. */
#include "fuzz.h"

#include <unistd.h>

static kd_plugin plugin;
static kd_context *context;
static char path[] = "/tmp/kerndial-fuzz-XXXXXX";

static void remove_trace(void) {
    unlink(path);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    kd_context_options options = {.size = sizeof options, .device = "cpu", .threads = 1};
    REQUIRE(kd_plugin_open(&plugin, KD_PLUGIN_PATH) &&
            plugin.api->context_create(&options, &context) == KD_OK);
    REQUIRE(!close(mkstemp(path)) && !atexit(remove_trace));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const kd_api *api = plugin.api;
    FILE *file = fopen(path, "wb");
    REQUIRE(file && fwrite(data, 1, size, file) == size && !fclose(file));
    if (api->trace_start(context, path) == KD_OK)
        REQUIRE(api->trace_stop(context) == KD_OK && api->trace_start(context, path) == KD_OK &&
                api->trace_stop(context) == KD_OK);
    return 0;
}
