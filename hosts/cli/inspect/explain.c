/* kerndial explain */
#include "notation.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct explanation {
    const char *problem;
    candidate forced;
    kd_choice choice;
    kd_config_info config;
    int lost_count;
} explanation;

static int for_each_lost_rule(const session *on, explanation *why, kd_lost_rule_fn *print) {
    if (why->forced.kernel[0])
        return 0;
    kd_explain_args args = {.size = sizeof args,
                            .problem = why->problem,
                            .choice = &why->choice,
                            .lost_rule = print,
                            .user = why};
    return checked(api->explain(on->context, &args));
}

static void print_lost_rule(void *user, int32_t rule, int32_t line, const char *kernel, const char *reason) {
    const explanation *why = user;
    printf("lost: rule %d at %s:%d (%s): %s\n", rule, why->config.path, line, kernel, reason);
}

static int print_plain(const session *on, explanation *why) {
    const kd_choice *choice = &why->choice;
    printf("kernel: %s\n", choice->kernel);
    if (choice->params[0])
        printf("params: %s\n", choice->params);
    if (choice->rule)
        printf("rule: %d at %s:%d\n", choice->rule, why->config.path, choice->line);
    else if (why->forced.kernel[0])
        printf("rule: none, as the kernel was forced\n");
    else
        printf("rule: none in %s applies\n", why->config.path);
    printf("problem: %s\n", choice->problem);
    if (choice->workspace_bytes)
        printf("workspace: %" PRIu64 " bytes\n", choice->workspace_bytes);
    return for_each_lost_rule(on, why, print_lost_rule);
}

static void print_lost_rule_as_json(void *user, int32_t rule, int32_t line, const char *kernel,
                                    const char *reason) {
    explanation *why = user;
    printf("%s{\"rule\": %d, \"line\": %d, \"kernel\": \"%s\", \"reason\": ", why->lost_count++ ? ", " : "",
           rule, line, kernel);
    print_json_string(reason);
    putchar('}');
}

static int print_json(const session *on, explanation *why) {
    const kd_choice *choice = &why->choice;
    printf("{\"kernel\": \"%s\", \"params\": ", choice->kernel);
    print_json_pairs(choice->params);
    printf(", \"arch\": \"%s\", \"problem\": \"%s\", \"file\": ", on->device.arch, choice->problem);
    print_json_string(why->config.path);
    if (choice->rule)
        printf(", \"rule\": %d, \"line\": %d", choice->rule, choice->line);
    else
        printf(", \"rule\": null, \"line\": null");
    printf(", \"workspace_bytes\": %" PRIu64 ", \"lost\": [", choice->workspace_bytes);
    TRY(for_each_lost_rule(on, why, print_lost_rule_as_json));
    printf("]}\n");
    return 0;
}

static int explain_typed(const session *on, const char *typed, text *problem, bool json) {
    explanation why = {.config.size = sizeof why.config};
    TRY(split_problem(on, typed, problem, &why.forced));
    why.problem = text_of(problem);
    TRY(checked(choose(on, why.problem, &why.forced, &why.choice)));
    TRY(checked(api->config_info(on->context, &why.config)));
    return json ? print_json(on, &why) : print_plain(on, &why);
}

static int explain(session *on, const command_line *line) {
    text typed = {0}, problem = {0};
    join_words(line, &typed);
    int status = explain_typed(on, text_of(&typed), &problem, line->flags[FLAG_JSON]);
    text_free(&typed);
    text_free(&problem);
    return status;
}

const command explain_command = {
    .name = "explain",
    .summary = "say which kernel a problem gets, and why",
    .operands = "OP KEY=VALUE...",
    .flags = WITH(ARCH) | WITH(DEVICE) | WITH(CONFIG) | WITH(JSON),
    .help =
        "Prints the kernel that a problem gets, the file and line of the rule that chose it, and why each\n"
        "earlier rule lost. With kernel=NAME it says whether that kernel accepts the problem.\n"
        "\n"
        "  kerndial explain --arch gfx906 gemm_i8 m=1 n=4096 k=14336\n"
        "  kerndial explain --arch gfx90a softmax rows=64 cols=128256 dtype=f16\n",
    .run_in_session = explain,
};
