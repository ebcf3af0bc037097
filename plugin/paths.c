#include "paths.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char plugin_folder[PATH_MAX];

/* At load time, because a relative path stops working once the host changes its directory. */
__attribute__((constructor)) static void find_plugin_folder(void) {
    Dl_info info;
    if (dladdr(plugin_folder, &info) && realpath(info.dli_fname, plugin_folder))
        *strrchr(plugin_folder, '/') = '\0';
    else
        plugin_folder[0] = '\0';
}

bool kd_path_beside_plugin(const char *relative, char *path, size_t size) {
    return plugin_folder[0] && (size_t)snprintf(path, size, "%s/%s", plugin_folder, relative) < size;
}

bool kd_path_of_configs(char *path, size_t size) {
    /* A build tree, and the Python package, have a link or folder beside the plugin. */
    static const char *const places[] = {"kerndial-configs", KD_INSTALLED_CONFIGS};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        char beside[PATH_MAX], resolved[PATH_MAX];
        if (kd_path_beside_plugin(places[i], beside, sizeof beside) && realpath(beside, resolved))
            return (size_t)snprintf(path, size, "%s", resolved) < size;
    }
    return false;
}
