/* Finds the plugin, and opens a context on it. */
#include "cli.h"

#include <kerndial/loader.h>
#include <unistd.h>

const kd_api *api;
static kd_plugin plugin;

/* Relative to the program, so that a build tree and an installed one can both be moved. */
bool find_nearby(const char *name, char path[PATH_MAX]) {
    static const char *const folders[] = {".", KD_INSTALLED_PLUGIN_FOLDER, "../lib"};
    char program[PATH_MAX];
    if (!realpath("/proc/self/exe", program))
        return false;
    *strrchr(program, '/') = '\0';
    for (int i = 0; i < COUNT(folders); i++)
        if (snprintf(path, PATH_MAX, "%s/%s/%s", program, folders[i], name) < PATH_MAX &&
            access(path, F_OK) == 0)
            return true;
    return false;
}

int open_plugin(void) {
    const char *named = getenv("KERNDIAL_LIBRARY");
    char nearby[PATH_MAX];
    api =
        kd_plugin_open(&plugin, !(named && *named) && find_nearby("libkerndial.so", nearby) ? nearby : NULL);
    return api ? 0 : fail("%s (KERNDIAL_LIBRARY names the plugin)", plugin.error);
}

void close_plugin(void) {
    kd_plugin_close(&plugin);
    api = NULL;
}

int with_session(const command_line *line, int (*body)(session *on, const command_line *line)) {
    if (line->flags[FLAG_DEVICE] && line->flags[FLAG_ARCH])
        return fail("give --device or --arch, not both");
    kd_context_options options = {.size = sizeof options,
                                  .device = line->flags[FLAG_DEVICE],
                                  .arch = line->flags[FLAG_ARCH],
                                  .config = line->flags[FLAG_CONFIG],
                                  .log = print_warning};
    session on = {.device.size = sizeof on.device, .call.size = sizeof on.call};
    TRY(checked(api->context_create(&options, &on.context)));

    int status = checked(api->context_device(on.context, &on.device));
    if (!status)
        status = body(&on, line);

    if (on.call.stream) {
        api->stream_synchronize(on.context, on.call.stream);
        api->stream_destroy(on.context, on.call.stream);
    }
    if (on.call.workspace)
        api->release(on.context, on.call.workspace);
    api->context_destroy(on.context);
    return status;
}

int session_prepare_calls(session *on) {
    TRY(checked(api->stream_create(on->context, &on->call.stream)));
    on->call.workspace_bytes = on->device.workspace_bytes;
    if (!on->call.workspace_bytes)
        return 0;
    return checked(api->allocate(on->context, on->call.workspace_bytes, &on->call.workspace));
}
