#include "support/suite.h"

#include <unistd.h>

enum { EXIT_SKIPPED = 77 };

const kd_api *kd_test_api(void) {
    static kd_plugin plugin;
    if (!plugin.api && !kd_plugin_open(&plugin, KD_PLUGIN_PATH)) {
        fprintf(stderr, "%s\n", plugin.error);
        exit(EXIT_FAILURE);
    }
    return plugin.api;
}

kd_context *kd_test_context(const char *device, const char *config) {
    kd_context_options options = {.size = sizeof options, .device = device, .config = config};
    kd_context *context = NULL;
    ck_assert_ok(kd_test_api()->context_create(&options, &context));
    return context;
}

void *kd_test_allocate(kd_context *context, uint64_t bytes) {
    void *memory = NULL;
    ck_assert_ok(kd_test_api()->allocate(context, bytes, &memory));
    return memory;
}

bool kd_is_built(const char *arch) {
    static const char *const targets[] = {KD_GPU_TARGETS NULL};
    const char *const *target = targets;
    while (*target && strcmp(*target, arch) != 0)
        target++;
    return *target;
}

void kd_skip_suite(const char *reason) {
    printf("skipped: %s\n", reason);
    exit(EXIT_SKIPPED);
}

/* The user's own settings must not steer a test. */
static void forget_settings(void) {
    for (char **entry = environ; *entry;) {
        char name[256];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(*entry, "="), *entry);
        bool forgotten =
            strncmp(name, "KERNDIAL_", strlen("KERNDIAL_")) == 0 && getenv(name) && !unsetenv(name);
        entry = forgotten ? environ : entry + 1;
    }
}

int main(void) {
    forget_settings();
    setenv("CK_DEFAULT_TIMEOUT", "600", 0); /* catches hangs; no test is about speed */

    SRunner *runner = srunner_create(kd_suite());
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner), ran = srunner_ntests_run(runner);
    srunner_free(runner);
    return failed || !ran ? EXIT_FAILURE : EXIT_SUCCESS;
}
