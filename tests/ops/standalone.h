/* For programs in build/tests that are carried to a machine with a GPU. */
#ifndef KD_TEST_STANDALONE_H
#define KD_TEST_STANDALONE_H

#include <conformance/selftest.h>
#include <kerndial/loader.h>
#include <limits.h>
#include <unistd.h>

enum { KD_EXIT_SKIPPED = 77 };

/* Exits if a call into the conformance library failed. */
static inline void kd_must(kd_status status) {
    if (status != KD_OK) {
        fprintf(stderr, "%s\n", kd_conformance_error());
        exit(EXIT_FAILURE);
    }
}

/* A context on `device`, from KERNDIAL_LIBRARY or else the plugin in the folder above this program's.
 * Exits if there is none. */
static inline kd_context *kd_open_device(kd_plugin *plugin, const char *device) {
    static const char relative[] = "/../libkerndial.so";
    char path[PATH_MAX] = "";
    char *slash =
        readlink("/proc/self/exe", path, sizeof path - sizeof relative) > 0 ? strrchr(path, '/') : NULL;
    if (slash)
        memcpy(slash, relative, sizeof relative);
    const char *named = getenv("KERNDIAL_LIBRARY");
    const kd_api *api = kd_plugin_open(plugin, named && *named ? named : path);
    kd_context *context = NULL;
    kd_context_options options = {.size = sizeof options, .device = device};
    kd_status status = api ? api->context_create(&options, &context) : KD_IO_ERROR;
    if (status != KD_OK) {
        fprintf(stderr, "%s\n", api ? api->last_error() : plugin->error);
        exit(status == KD_NO_DEVICE ? KD_EXIT_SKIPPED : EXIT_FAILURE);
    }
    return context;
}

#endif
