#include "serve/llama.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define OLDEST_GGML "0.12.0"

/* Runs `program argument`, and collects both its outputs. Gives an errno if it did not start, or 0. */
static int capture(const char *program, const char *argument, text *output) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return errno;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    pid_t child;
    char *const arguments[] = {(char *)program, (char *)argument, NULL};
    int error = posix_spawnp(&child, program, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);

    char chunk[4096];
    for (ssize_t bytes; (bytes = read(ends[0], chunk, sizeof chunk)) > 0;)
        text_add(output, "%.*s", (int)bytes, chunk);
    close(ends[0]);
    if (!error)
        waitpid(child, NULL, 0);
    return error;
}

/* ---- Its ggml ---- */

/* From a line such as "libggml-base.so.1 => /usr/lib/libggml-base.so.1 (0x7f3a4c000000)". */
static bool read_library_path(const char *trace, char path[PATH_MAX]) {
    const char *line = strstr(trace, "\tlibggml-base.so");
    const char *start = line ? strstr(line, " => ") : NULL, *end = start ? strstr(start, " (0x") : NULL;
    if (!end || memchr(line, '\n', (size_t)(end - line)))
        return false;
    start += strlen(" => ");
    snprintf(path, PATH_MAX, "%.*s", (int)(end - start), start);
    return true;
}

/* The dynamic loader lists a program's libraries in place of running it, as it does for ldd. */
static int find_ggml(llama_server *server) {
    text trace = {0};
    setenv("LD_TRACE_LOADED_OBJECTS", "1", true);
    int error = capture(server->program, "--version", &trace), status = 0;
    unsetenv("LD_TRACE_LOADED_OBJECTS");
    if (error)
        status =
            fail("cannot run %s: %s. Install llama.cpp, or set KERNDIAL_LLAMA_SERVER to its llama-server",
                 server->program, strerror(error));
    else if (strstr(text_of(&trace), "=> not found"))
        status = fail("%s lacks a library:\n%s", server->program, text_of(&trace));
    else if (!read_library_path(text_of(&trace), server->ggml_library))
        status = fail("%s does not use a shared libggml, so it cannot load kerndial. If it is a script, set "
                      "KERNDIAL_LLAMA_SERVER to the program; else build it with BUILD_SHARED_LIBS=ON",
                      server->program);
    text_free(&trace);
    return status;
}

static void ask_ggml(void *library, const char *function, char *answer, size_t size) {
    const char *(*ask)(void);
    void *symbol = dlsym(library, function);
    memcpy((void *)&ask, (void *)&symbol, sizeof symbol);
    const char *whole = symbol ? ask() : "unknown";
    snprintf(answer, size, "%.*s", (int)strspn(whole, ".0123456789abcdefghijklmnopqrstuvwxyz"), whole);
}

int find_llama_server(llama_server *server) {
    const char *named = getenv("KERNDIAL_LLAMA_SERVER");
    snprintf(server->program, sizeof server->program, "%s", named && *named ? named : "llama-server");
    TRY(find_ggml(server));
    void *library = dlopen(server->ggml_library, RTLD_NOW | RTLD_NODELETE);
    if (!library)
        return fail("cannot load the ggml of %s: %s", server->program, dlerror());
    ask_ggml(library, "ggml_version", server->ggml_version, sizeof server->ggml_version);
    ask_ggml(library, "ggml_commit", server->ggml_commit, sizeof server->ggml_commit);
    dlclose(library);
    if (!strcmp(server->ggml_version, "unknown") || strverscmp(server->ggml_version, OLDEST_GGML) < 0)
        return fail("%s has ggml %s, and kerndial needs " OLDEST_GGML " or later: update llama.cpp",
                    server->program, server->ggml_version);
    return 0;
}

/* ---- Our backend ---- */

/* Where kerndial-build-backend puts it. The caller frees the path. */
static char *rebuilt_backend(const llama_server *server) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    bool has_cache = cache && *cache;
    if (!has_cache && !home)
        return NULL;
    return formatted("%s%s/kerndial/backends/" KD_PLUGIN_KEY "/ggml-%s-%s/libggml-kerndial.so",
                     has_cache ? cache : home, has_cache ? "" : "/.cache", server->ggml_version,
                     server->ggml_commit);
}

static bool accepts(const llama_server *server, const char *backend, text *listing) {
    if (!backend || access(backend, F_OK))
        return false;
    text_free(listing);
    setenv("GGML_BACKEND_PATH", backend, true);
    return !capture(server->program, "--list-devices", listing) && strstr(text_of(listing), "\n  KD0: ");
}

/* As a shell would need it. */
static void add_word(text *line, const char *word) {
    text_add(line, "%s", line->length ? " " : "");
    for (; *word; word++)
        text_add(line, "%s%c", strchr(" \t!\"#$&'()*;<>?[\\]^`{|}", *word) ? "\\" : "", *word);
}

/* A llama.cpp that was built here still has its headers: the library is then in FOLDER/build/bin. */
static bool find_source_tree(const llama_server *server, char tree[PATH_MAX]) {
    if (!realpath(server->ggml_library, tree))
        return false;
    for (int level = 0; level < 3; level++) {
        char *slash = strrchr(tree, '/');
        if (!slash)
            return false;
        *slash = '\0';
    }
    char *header = formatted("%s/ggml/src/ggml-backend-impl.h", tree);
    bool found = !access(header, R_OK);
    free(header);
    return found;
}

static int say_how_to_build(const llama_server *server) {
    static const char builder[] = "kerndial-build-backend";
    char nearby[PATH_MAX], path[PATH_MAX];
    text line = {0};
    add_word(&line, find_nearby(builder, nearby) && realpath(nearby, path) ? path : builder);
    add_word(&line, server->ggml_version);
    add_word(&line, server->ggml_commit);
    if (find_source_tree(server, path))
        add_word(&line, path);
    warn("%s has ggml %s, for which there is no backend here yet. This command builds one:\n\n    %s\n",
         server->program, server->ggml_version, text_of(&line));
    text_free(&line);
    return EXIT_FAILED;
}

/* The backend lists no device if the plugin fails to, and building it again would not help. */
static int check_plugin(void) {
    kd_device_info device = {.size = sizeof device};
    kd_status status = KD_OK;
    for (int index = 0; status == KD_OK; index++)
        status = api->device_info(index, &device);
    return status == KD_END ? 0 : checked(status);
}

static int explain_refusal(const llama_server *server, const char *rebuilt, const text *listing) {
    TRY(check_plugin());
    bool was_tried = listing->length, got_to_list = strstr(text_of(listing), "Available devices:");
    if (was_tried && !got_to_list)
        return fail("%s --list-devices failed:\n%s", server->program, text_of(listing));
    if (rebuilt && !access(rebuilt, F_OK))
        return fail("%s does not accept %s:\n%sBuild it again from this llama.cpp's own source tree: "
                    "kerndial-build-backend %s %s FOLDER",
                    server->program, rebuilt, text_of(listing), server->ggml_version, server->ggml_commit);
    return say_how_to_build(server);
}

int choose_backend(const llama_server *server, text *listing) {
    Dl_info plugin; /* a rebuilt backend has none beside it */
    if (dladdr(api, &plugin))
        setenv("KERNDIAL_LIBRARY", plugin.dli_fname, true);

    char shipped[PATH_MAX], *rebuilt = rebuilt_backend(server);
    bool accepted = accepts(server, getenv("GGML_BACKEND_PATH"), listing) ||
                    (find_nearby("libggml-kerndial.so", shipped) && accepts(server, shipped, listing)) ||
                    accepts(server, rebuilt, listing);
    int status = accepted ? 0 : explain_refusal(server, rebuilt, listing);
    free(rebuilt);
    return status;
}
