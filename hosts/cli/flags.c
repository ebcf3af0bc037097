/* Reads a command's flags, and prints its help. */
#include "text.h"

#include <getopt.h>
#include <inttypes.h>
#include <string.h>

static const struct {
    const char *name, *value, *help;
} flags[FLAG_COUNT] = {
    [FLAG_DEVICE] = {"device", "D", "cpu, hip:N, cuda:N or sim:ARCH; the default is the first of `devices`"},
    [FLAG_ARCH] = {"arch", "ARCH", "an architecture such as gfx906; its card need not be present"},
    [FLAG_CONFIG] = {"config", "FILE", "a config, or a folder of them, in place of the usual one"},
    [FLAG_TRACE] = {"trace", "FILE", "the problems of a trace, as KERNDIAL_TRACE writes it"},
    [FLAG_MODEL] = {"model", "NAME", "the problems of a GGUF file, a built-in model or a config.json"},
    [FLAG_TOKENS] = {"tokens", "LIST", "the batch sizes for --model, as 1,16,512"},
    [FLAG_OUTPUT] = {"output", "FILE", "the file to write; -o for short"},
    [FLAG_BUDGET] = {"budget", "SECONDS", "time for about this long, and write what was found"},
    [FLAG_ALL] = {"all", NULL, "every kernel and parameter value that accepts the problem"},
    [FLAG_SAMPLE] = {"sample", "N", "simulate only N workgroups of each launch; 0 for all"},
    [FLAG_PREDICT] = {"predict", NULL,
                      "on sim:gfx906, print the timing model's predictions in place of counts"},
    [FLAG_QUICK] = {"quick", NULL, "fewer and smaller cases"},
    [FLAG_LONG] = {"long", NULL, "many more cases, and the shapes of real models"},
    [FLAG_OP] = {"op", "OP", "only this op"},
    [FLAG_KERNEL] = {"kernel", "NAME", "only kernels of this name"},
    [FLAG_SEED] = {"seed", "N", "another set of random cases"},
    [FLAG_CASES] = {"cases", "N", "how many random cases"},
    [FLAG_REPLAY] = {"replay", "CASE", "only the case that a failure named"},
    [FLAG_JSON] = {"json", NULL, "print JSON, one object a line"},
    [FLAG_HELP] = {"help"},
    [FLAG_VERSION] = {"version"},
};

/* What getopt_long returns. A flag is FIRST_FLAG plus its index. */
enum { OPERAND = 1, FIRST_FLAG = 256 };

static int needs_value(flag which) {
    const char *name = flags[which].name;
    return fail_unknown("--%s needs a value: --%s %s", name, name, flags[which].value);
}

static int refuse_flag(const command *chosen, const char *argument) {
    int which = optopt == 'o' && chosen->flags & WITH(OUTPUT) ? FLAG_OUTPUT : optopt - FIRST_FLAG;
    if (which < 0)
        return fail_unknown("unknown flag '%s'; see kerndial %s --help", argument, chosen->name);
    return flags[which].value ? needs_value(which) : fail_unknown("--%s takes no value", flags[which].name);
}

int parse_command_line(const command *chosen, int count, char **arguments, command_line *line) {
    struct option options[FLAG_COUNT + 1] = {0}, *next = options;
    for (int i = 0; i < FLAG_COUNT; i++)
        if ((chosen->flags | WITH(HELP) | WITH(VERSION)) >> i & 1)
            *next++ = (struct option){flags[i].name, flags[i].value ? required_argument : no_argument, NULL,
                                      FIRST_FLAG + i};
    const char *short_options = chosen->flags & WITH(OUTPUT) ? "-ho:" : "-h";

    *line = (command_line){.words = arguments + 1};
    opterr = 0;
    for (int at = 1, found; (found = getopt_long(count, arguments, short_options, options, NULL)) != -1;
         at = optind) {
        if (found == '?')
            return refuse_flag(chosen, arguments[at]);
        if (found == OPERAND) {
            line->words[line->word_count++] = optarg;
            if (chosen->ends_flags_at_operand)
                break;
            continue;
        }
        int which = found == 'o' ? FLAG_OUTPUT : found == 'h' ? FLAG_HELP : found - FIRST_FLAG;
        if (optarg && !*optarg)
            return needs_value(which);
        if (line->flags[which])
            return fail("--%s is given twice", flags[which].name);
        line->flags[which] = optarg ? optarg : "";
        if (which == FLAG_HELP || which == FLAG_VERSION)
            return 0;
    }
    while (optind < count) /* after "--", or that operand */
        line->words[line->word_count++] = arguments[optind++];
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
            printf("  --%s %-*s %s\n", flags[i].name, 15 - (int)strlen(flags[i].name),
                   flags[i].value ? flags[i].value : "", flags[i].help);
}

int number_flag(const command_line *line, flag which, int64_t minimum, int64_t *value) {
    const char *digits = line->flags[which];
    if (digits && (!parse_integer(digits, value) || *value < minimum))
        return fail_unknown("--%s takes a whole number from %" PRId64 " up, not '%s'", flags[which].name,
                            minimum, digits);
    return 0;
}
