/* kerndial check */
#include "cli.h"

#include <stdio.h>

/* Without a prefix, so that editors can jump to the place. */
static void print_finding(void *errors, int32_t level, const char *message) {
    fflush(stdout);
    fprintf(stderr, "%s\n", message);
    *(int *)errors += level == KD_LOG_ERROR;
}

static int check_files(const command_line *line) {
    if (!line->word_count)
        return fail("check needs a file, as in: kerndial check configs/gfx906.yaml");
    int status = 0;
    for (int i = 0; i < line->word_count; i++) {
        int errors = 0;
        if (api->config_check(line->words[i], print_finding, &errors) == KD_OK)
            printf("%s: ok\n", line->words[i]);
        else
            status = errors ? EXIT_FAILED : fail("%s", api->last_error());
    }
    return status;
}

const command check_command = {
    .name = "check",
    .summary = "find every error in config files",
    .operands = "FILE...",
    .help =
        "Checks each config against the architecture that it names; no GPU is needed. Errors, and warnings "
        "of\n"
        "rules that can never win, are given as file:line:column. Warnings alone leave the exit status 0.\n",
    .run = check_files,
};
