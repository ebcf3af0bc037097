/* kerndial check */
#include "text.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* Without a prefix, so that editors can jump to the place. */
static void print_finding(void *errors, int32_t level, const char *message) {
    fflush(stdout);
    fprintf(stderr, "%s\n", message);
    *(int *)errors += level == KD_LOG_ERROR;
}

/* A card looks in a folder for <arch>.yaml, and refuses that file if it is for another architecture. */
static int check_serves(const char *path, const char *arch) {
    kd_context_options options = {.size = sizeof options, .arch = arch, .config = path};
    kd_context *context;
    kd_status status = api->context_create(&options, &context);
    if (status == KD_OK)
        api->context_destroy(context);
    return status == KD_BAD_CONFIG ? fail("%s", api->last_error()) : 0;
}

/* `stem` is the file's name without .yaml if it was found in a folder, or else NULL. */
static int check_file(const char *path, const char *stem) {
    int errors = 0;
    if (api->config_check(path, print_finding, &errors) != KD_OK)
        return errors ? EXIT_FAILED : fail("%s", api->last_error());
    if (stem)
        TRY(check_serves(path, stem));
    printf("%s: ok\n", path);
    return 0;
}

static int is_config(const struct dirent *entry) {
    return !fnmatch("*.yaml", entry->d_name, FNM_PERIOD);
}

static int check_in_folder(const char *folder, const char *name) {
    char *path = formatted("%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
    char *stem = formatted("%.*s", (int)(strlen(name) - strlen(".yaml")), name);
    int status = check_file(path, stem);
    free(stem);
    free(path);
    return status;
}

static int check_path(const char *path) {
    struct dirent **entries;
    int count = scandir(path, &entries, is_config, versionsort);
    if (count < 0)
        return errno == ENOTDIR || errno == ENOENT ? check_file(path, NULL)
                                                   : fail("%s: %s", path, strerror(errno));
    int status = count ? 0 : fail("%s holds no .yaml file", path);
    for (int i = 0; i < count; i++) {
        status |= check_in_folder(path, entries[i]->d_name);
        free(entries[i]);
    }
    free((void *)entries);
    return status;
}

static int check_paths(const command_line *line) {
    if (!line->word_count)
        return fail("check needs a file or a folder, as in: kerndial check configs/gfx906.yaml");
    int status = 0;
    for (int i = 0; i < line->word_count; i++)
        status |= check_path(line->words[i]);
    return status;
}

const command check_command = {
    .name = "check",
    .summary = "find every error in config files",
    .operands = "FILE|FOLDER...",
    .help = "Checks each config, and each .yaml file of a folder, against the architecture that it names; no "
            "GPU\n"
            "is needed. Errors are given as file:line:column, as are warnings of rules that can never win or "
            "are\n"
            "wider than their kernel. Warnings alone leave the exit status 0.\n",
    .run = check_paths,
};
