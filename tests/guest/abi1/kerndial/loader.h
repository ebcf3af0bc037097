/* Opens the plugin with dlopen. Header-only, C99 and C++; link with -ldl where libc needs it. */
#ifndef KERNDIAL_LOADER_H
#define KERNDIAL_LOADER_H

#include "kerndial.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct kd_plugin {
    const kd_api *api; /* NULL unless open */
    void *handle;
    char error[512]; /* why kd_plugin_open failed */
} kd_plugin;

/* Destroy every context first. Does nothing to a plugin that is not open. */
static inline void kd_plugin_close(kd_plugin *plugin) {
    if (plugin->handle)
        dlclose(plugin->handle);
    plugin->handle = NULL;
    plugin->api = NULL;
}

/* Opens `path`. NULL means KERNDIAL_LIBRARY, or else libkerndial.so on the library search path.
 * Returns the table, or NULL with the reason in plugin->error. */
static inline const kd_api *kd_plugin_open(kd_plugin *plugin, const char *path) {
    memset(plugin, 0, sizeof *plugin);
    if (!path)
        path = getenv("KERNDIAL_LIBRARY");
    if (!path || !*path)
        path = "libkerndial.so";

    plugin->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void *symbol = plugin->handle ? dlsym(plugin->handle, "kd_get_api") : NULL;
    if (!symbol) {
        snprintf(plugin->error, sizeof plugin->error, "cannot load kerndial: %s", dlerror());
        kd_plugin_close(plugin);
        return NULL;
    }

    kd_get_api_fn *get_api;
    memcpy((void *)&get_api, (void *)&symbol, sizeof symbol); /* ISO C has no cast from data to function */
    plugin->api = get_api(KD_ABI_VERSION);
    if (!plugin->api) {
        snprintf(plugin->error, sizeof plugin->error, "%.400s is older than ABI %d", path, KD_ABI_VERSION);
        kd_plugin_close(plugin);
    }
    return plugin->api;
}

#endif
