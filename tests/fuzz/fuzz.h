/* What the fuzz targets share. */
#ifndef KD_TEST_FUZZ_H
#define KD_TEST_FUZZ_H

#include <kerndial/loader.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* libFuzzer saves the input when a target aborts. */
#define REQUIRE(condition)                                                          \
    do {                                                                            \
        if (!(condition)) {                                                         \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
            abort();                                                                \
        }                                                                           \
    } while (0)

enum { MOST_ARCHS = 32 };

/* The plugin, with a context for each architecture. */
typedef struct subject {
    kd_plugin plugin;
    const kd_api *api;
    kd_context *contexts[MOST_ARCHS];
    int count;
} subject;

static inline void open_subject(subject *opened) {
    opened->api = kd_plugin_open(&opened->plugin, KD_PLUGIN_PATH);
    REQUIRE(opened->api);
    kd_context_options options = {.size = sizeof options};
    while (opened->count < MOST_ARCHS && opened->api->arch_name(opened->count, &options.arch) == KD_OK)
        REQUIRE(opened->api->context_create(&options, &opened->contexts[opened->count++]) == KD_OK);
}

static inline void require_reason(void *user, int32_t rule, int32_t line, const char *kernel,
                                  const char *reason) {
    (void)user;
    REQUIRE(rule > 0 && line > 0 && *kernel && *reason);
}

#endif
