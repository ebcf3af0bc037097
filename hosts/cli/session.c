/* Finds the plugin, opens a context on it, and relays what it says. */
#include "cli.h"

#include <conformance/selftest.h>
#include <errno.h>
#include <kerndial/loader.h>
#include <limits.h>
#include <stdarg.h>
#include <unistd.h>

const kd_api *api;
static kd_plugin plugin;
static const char *message_place;

void set_message_place(const char *place) {
    message_place = place;
}

void warn(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fflush(stdout);
    fputs("kerndial: ", stderr);
    if (message_place)
        fprintf(stderr, "%s: ", message_place);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

int flush_output(void) {
    return fflush(stdout) || ferror(stdout) ? fail("cannot write to standard output: %s", strerror(errno))
                                            : 0;
}

static int exit_status(kd_status status, const char *(*message)(void)) {
    if (status == KD_OK)
        return 0;
    warn("%s", message());
    return status == KD_UNKNOWN_NAME ? EXIT_UNKNOWN : EXIT_FAILED;
}

int checked(kd_status status) {
    return exit_status(status, api->last_error);
}

int conformance_checked(kd_status status) {
    return exit_status(status, kd_conformance_error);
}

/* Relative to the program, so that a build tree and an installed one can both be moved. */
static bool find_plugin_nearby(char path[PATH_MAX]) {
    static const char *const folders[] = {".", KD_INSTALLED_PLUGIN_FOLDER, "../lib"};
    char program[PATH_MAX];
    if (!realpath("/proc/self/exe", program))
        return false;
    *strrchr(program, '/') = '\0';
    for (int i = 0; i < COUNT(folders); i++)
        if (snprintf(path, PATH_MAX, "%s/%s/libkerndial.so", program, folders[i]) < PATH_MAX &&
            access(path, F_OK) == 0)
            return true;
    return false;
}

int open_plugin(void) {
    const char *named = getenv("KERNDIAL_LIBRARY");
    char nearby[PATH_MAX];
    api = kd_plugin_open(&plugin, !(named && *named) && find_plugin_nearby(nearby) ? nearby : NULL);
    return api ? 0 : fail("%s (KERNDIAL_LIBRARY names the plugin)", plugin.error);
}

void close_plugin(void) {
    kd_plugin_close(&plugin);
    api = NULL;
}

void print_warning(void *user, int32_t level, const char *message) {
    (void)user;
    if (level == KD_LOG_WARNING)
        warn("%s", message);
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
