/* kerndial explain */
#include "inspect/generic_calls.h"
#include "json.h"
#include "problems/gather.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct explanation {
    const char *problem;
    candidate forced;
    uint64_t calls; /* in the trace; 0 if it came from elsewhere */
    kd_choice choice;
    kd_config_info config;
    const char *file; /* that holds the op's rules */
    json_t *lost;
} explanation;

static int for_each_lost_rule(const session *on, explanation *why, kd_lost_rule_fn *visit) {
    if (why->forced.kernel[0])
        return 0;
    kd_explain_args args = {.size = sizeof args, .problem = why->problem, .lost_rule = visit, .user = why};
    return checked(api->explain(on->context, &args));
}

static void print_lost_rule(void *user, int32_t rule, int32_t line, const char *kernel, const char *reason) {
    const explanation *why = user;
    printf("lost: rule %d at %s:%d (%s): %s\n", rule, why->file, line, kernel, reason);
}

static int print_plain(const session *on, explanation *why) {
    const kd_choice *choice = &why->choice;
    printf("kernel: %s\n", choice->kernel);
    if (choice->params[0])
        printf("params: %s\n", choice->params);
    if (choice->rule)
        printf("rule: %d at %s:%d\n", choice->rule, why->file, choice->line);
    else if (why->forced.kernel[0])
        printf("rule: none, as the kernel was forced\n");
    else
        printf("rule: none in %s applies\n", why->file);
    printf("problem: %s\n", choice->problem);
    if (choice->workspace_bytes)
        printf("workspace: %" PRIu64 " bytes\n", choice->workspace_bytes);
    return for_each_lost_rule(on, why, print_lost_rule);
}

static void add_lost_rule(void *user, int32_t rule, int32_t line, const char *kernel, const char *reason) {
    const explanation *why = user;
    json_array_append_new(why->lost, json_pack("{si si ss so}", "rule", rule, "line", line, "kernel", kernel,
                                               "reason", json_of_text(reason)));
}

static int print_json(const session *on, explanation *why) {
    const kd_choice *choice = &why->choice;
    json_t *object =
        json_pack("{ss so ss ss so}", "kernel", choice->kernel, "params", json_of_params(choice->params),
                  "arch", on->device.arch, "problem", choice->problem, "file", json_of_text(why->file));
    json_object_set_new(object, "rule", choice->rule ? json_integer(choice->rule) : json_null());
    json_object_set_new(object, "line", choice->rule ? json_integer(choice->line) : json_null());
    json_object_set_new(object, "workspace_bytes", json_integer((json_int_t)choice->workspace_bytes));
    if (why->calls)
        json_object_set_new(object, "calls", json_integer((json_int_t)why->calls));
    why->lost = json_array();
    json_object_set_new(object, "lost", why->lost);
    int status = for_each_lost_rule(on, why, add_lost_rule);
    if (!status)
        return print_json_line(object);
    json_decref(object);
    return status;
}

static int find_choice(const session *on, explanation *why) {
    why->config.size = sizeof why->config;
    TRY(checked(choose(on, why->problem, &why->forced, &why->choice)));
    TRY(checked(api->config_info(on->context, &why->config)));
    why->file = why->choice.inherited_from[0] ? why->choice.inherited_from : why->config.path;
    return 0;
}

static int explain_typed(const session *on, const char *typed, text *keys, bool json) {
    explanation why = {0};
    TRY(split_problem(on, typed, keys, &why.forced));
    why.problem = text_of(keys);
    TRY(find_choice(on, &why));
    return json ? print_json(on, &why) : print_plain(on, &why);
}

static int explain_one(const session *on, const command_line *line) {
    text typed = {0}, keys = {0};
    join_words(line, &typed);
    int status = explain_typed(on, text_of(&typed), &keys, line->flags[FLAG_JSON]);
    text_free(&typed);
    text_free(&keys);
    return status;
}

static void print_row(const explanation *why, const char *brief, int width) {
    const kd_choice *choice = &why->choice;
    char *kernel = formatted("%s %s", choice->kernel, choice->params);
    char *calls = why->calls ? formatted("%" PRIu64, why->calls) : formatted("-");
    printf("%-*s  %10s  %-30s ", width, brief, calls, kernel);
    if (choice->rule)
        printf("%d at %s:%d\n", choice->rule, why->file, choice->line);
    else
        printf("none\n");
    free(kernel);
    free(calls);
}

static int print_problems(const session *on, const problem_list *problems, bool json) {
    int width = widest_brief(problems);
    if (!json)
        printf("%-*s  %10s  %-30s %s\n", width, "problem", "calls", "kernel", "rule");
    for (const problem *task = problems->items; task < problems->items + problems->count; task++) {
        explanation why = {task->full, task->forced, task->calls};
        TRY(find_choice(on, &why));
        if (json)
            TRY(print_json(on, &why));
        else
            print_row(&why, task->brief, width);
    }
    return print_generic_calls(on, problems, json);
}

static int explain(session *on, const command_line *line) {
    if (!line->flags[FLAG_TRACE] && !line->flags[FLAG_MODEL] && !line->flags[FLAG_TOKENS])
        return explain_one(on, line);
    problem_list problems = {0};
    int status = gather_problems(on, line, &problems);
    if (!status)
        status = print_problems(on, &problems, line->flags[FLAG_JSON]);
    free_problems(&problems);
    return status;
}

const command explain_command = {
    .name = "explain",
    .summary = "say which kernel a problem gets, and why",
    .operands = "OP KEY=VALUE...",
    .flags = WITH(ARCH) | WITH(DEVICE) | WITH(CONFIG) | WITH(TRACE) | WITH(MODEL) | WITH(TOKENS) | WITH(JSON),
    .help =
        "Prints the kernel that a problem gets, the file and line of the rule that chose it, and why each\n"
        "earlier rule lost. With kernel=NAME it says whether that kernel accepts the problem.\n"
        "With --trace or --model it prints a line for each of their problems, as bench reads them, and sums "
        "up\n"
        "the calls that fall to the slow kernel `generic`.\n"
        "\n"
        "  kerndial explain --arch gfx906 gemm_i8 m=1 n=4096 k=14336\n"
        "  kerndial explain --arch gfx90a softmax rows=64 cols=128256 dtype=f16\n"
        "  kerndial explain --arch gfx906 --model model-Q4_K_M.gguf\n",
    .run_in_session = explain,
};
