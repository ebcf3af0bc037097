/* The `kerndial` command: picks a subcommand and runs it. */
#include "cli.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern const command serve_command, devices_command, kernels_command, check_command, explain_command,
    run_command, selftest_command, bench_command, tune_command, report_command;

static const command *const commands[] = {
    &serve_command, &devices_command,  &kernels_command, &check_command, &explain_command,
    &run_command,   &selftest_command, &bench_command,   &tune_command,  &report_command};

static void print_overview(FILE *to) {
    fprintf(to, "usage: kerndial COMMAND [ARGUMENT...]\n\n");
    for (int i = 0; i < COUNT(commands); i++)
        fprintf(to, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
    fprintf(to, "\nkerndial COMMAND --help describes a command, and kerndial --version gives the version.\n"
                "The exit status is 2 for an unknown command, key or value, and 1 for any other failure.\n");
}

static int print_version(void) {
    printf("kerndial %s (ABI %d)\n", KD_VERSION, KD_ABI_VERSION);
    return 0;
}

static int start(const command *chosen, int count, char **arguments) {
    command_line line;
    TRY(parse_command_line(chosen, count, arguments, &line));
    if (line.flags[FLAG_VERSION])
        return print_version();
    if (line.flags[FLAG_HELP]) {
        print_command_help(chosen);
        return 0;
    }
    TRY(open_plugin());
    int status = chosen->run ? chosen->run(&line) : with_session(&line, chosen->run_in_session);
    close_plugin();
    return status;
}

static int dispatch(int count, char **arguments) {
    if (count < 1) {
        print_overview(stderr);
        return EXIT_UNKNOWN;
    }
    if (!strcmp(arguments[0], "--version"))
        return print_version();
    if (count > 1 && !strcmp(arguments[0], "help") && strcmp(arguments[1], "help") != 0)
        return dispatch(2, (char *[]){arguments[1], "--help"});
    if (!strcmp(arguments[0], "--help") || !strcmp(arguments[0], "-h") || !strcmp(arguments[0], "help")) {
        print_overview(stdout);
        return 0;
    }
    for (int i = 0; i < COUNT(commands); i++)
        if (!strcmp(arguments[0], commands[i]->name))
            return start(commands[i], count, arguments);
    warn("unknown command '%s'", arguments[0]);
    print_overview(stderr);
    return EXIT_UNKNOWN;
}

int main(int argc, char **argv) {
    setenv("KERNDIAL_CPU_FEATURES", "amx", 0); /* the plugin asks for AMX only with its host's consent */
    TRY(dispatch(argc - 1, argv + 1));
    return flush_output();
}
