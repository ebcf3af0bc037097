/* Reads a command's flags, and prints its help. */
#include "text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name, *value, *help;
} flags[FLAG_COUNT] = {
    [FLAG_DEVICE] = {"--device", "D",
                     "cpu, hip:N, cuda:N or sim:ARCH; the default is the first of `devices`"},
    [FLAG_ARCH] = {"--arch", "ARCH", "an architecture such as gfx906; its card need not be present"},
    [FLAG_CONFIG] = {"--config", "FILE", "a config, or a folder of them, in place of the usual one"},
    [FLAG_TRACE] = {"--trace", "FILE", "the problems of a trace, as KERNDIAL_TRACE writes it"},
    [FLAG_MODEL] = {"--model", "NAME", "the problems of a built-in model, or of a Hugging Face config.json"},
    [FLAG_TOKENS] = {"--tokens", "LIST", "the batch sizes for --model, as 1,16,512"},
    [FLAG_OUTPUT] = {"--output", "FILE", "the file to write; -o for short"},
    [FLAG_BUDGET] = {"--budget", "SECONDS", "stop timing after this long, and write what was found"},
    [FLAG_ALL] = {"--all", NULL, "every kernel and parameter value that accepts the problem"},
    [FLAG_SAMPLE] = {"--sample", "N", "simulate only N workgroups of each launch; 0 for all"},
    [FLAG_QUICK] = {"--quick", NULL, "fewer and smaller cases"},
    [FLAG_LONG] = {"--long", NULL, "many more cases, and the shapes of real models"},
    [FLAG_OP] = {"--op", "OP", "only this op"},
    [FLAG_KERNEL] = {"--kernel", "NAME", "only kernels of this name"},
    [FLAG_SEED] = {"--seed", "N", "another set of random cases"},
    [FLAG_CASES] = {"--cases", "N", "how many random cases"},
    [FLAG_REPLAY] = {"--replay", "CASE", "only the case that a failure named"},
    [FLAG_JSON] = {"--json", NULL, "print JSON, one object a line"},
};

static int find_flag(const command *chosen, const char *argument) {
    if (!strcmp(argument, "-o"))
        argument = flags[FLAG_OUTPUT].name;
    size_t length = strcspn(argument, "=");
    for (int i = 0; i < FLAG_COUNT; i++)
        if (chosen->flags >> i & 1 && strlen(flags[i].name) == length &&
            !strncmp(argument, flags[i].name, length))
            return i;
    return -1;
}

/* Takes the flag at arguments[*at], and its value. */
static int take_flag(const command *chosen, int count, char **arguments, int *at, command_line *line) {
    const char *argument = arguments[*at], *equals = strchr(argument, '=');
    int which = find_flag(chosen, argument);
    if (which < 0)
        return fail_unknown("unknown flag '%s'; see kerndial %s --help", argument, chosen->name);
    const char *name = flags[which].name, *value = "";
    if (flags[which].value) {
        if (equals)
            value = equals + 1;
        else if (*at + 1 < count)
            value = arguments[++*at];
        if (!*value)
            return fail_unknown("%s needs a value: %s %s", name, name, flags[which].value);
    } else if (equals) {
        return fail_unknown("%s takes no value", name);
    }
    if (line->flags[which])
        return fail("%s is given twice", name);
    line->flags[which] = value;
    return 0;
}

int parse_command_line(const command *chosen, int count, char **arguments, command_line *line) {
    *line = (command_line){.words = arguments};
    bool only_operands = false;
    for (int at = 0; at < count; at++) {
        if (only_operands || arguments[at][0] != '-')
            line->words[line->word_count++] = arguments[at];
        else if (!strcmp(arguments[at], "--"))
            only_operands = true;
        else
            TRY(take_flag(chosen, count, arguments, &at, line));
    }
    if (line->word_count && !chosen->operands)
        return fail_unknown("unexpected '%s'; see kerndial %s --help", line->words[0], chosen->name);
    return 0;
}

void print_command_help(const command *chosen) {
    printf("usage: kerndial %s%s%s%s\n\n%s", chosen->name, chosen->flags ? " [FLAG...]" : "",
           chosen->operands ? " " : "", chosen->operands ? chosen->operands : "", chosen->help);
    if (chosen->print_more_help)
        chosen->print_more_help();
    if (chosen->flags)
        printf("\nflags:\n");
    for (int i = 0; i < FLAG_COUNT; i++)
        if (chosen->flags >> i & 1)
            printf("  %s %-*s %s\n", flags[i].name, 17 - (int)strlen(flags[i].name),
                   flags[i].value ? flags[i].value : "", flags[i].help);
}

int number_flag(const command_line *line, flag which, int64_t minimum, int64_t *value) {
    const char *digits = line->flags[which];
    if (digits && (!parse_integer(digits, value) || *value < minimum))
        return fail_unknown("%s takes a whole number from %" PRId64 " up, not '%s'", flags[which].name,
                            minimum, digits);
    return 0;
}
