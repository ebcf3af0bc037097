/* kerndial tune */
#include "problems/gather.h"
#include "tune/output.h"
#include "tune/schedule.h"

#include <math.h>
#include <stdlib.h>

typedef struct tuning {
    session *on;
    problem_list problems;
    tune_output output;
    checkpoint saved;
    verdict_list verdicts;
    rule_list rules;
} tuning;

/* ---- Before and after ---- */

static void print_verdict(const verdict *result, int width) {
    const trial *before = result->trials, *after = result->chosen;
    printf("%-*s  ", width, result->task->brief);
    if (!after)
        printf("not timed\n");
    else if (before->wrong)
        printf("%-26s %10s  %-26s %10.2f\n", name_of(&before->who).text, "WRONG", name_of(&after->who).text,
               after->seconds * 1e6);
    else
        printf("%-26s %10.2f  %-26s %10.2f %7.2fx\n", name_of(&before->who).text, before->seconds * 1e6,
               after == before ? "(kept)" : name_of(&after->who).text, after->seconds * 1e6,
               before->seconds / after->seconds);
}

static void print_summary(const tuning *job) {
    int width = widest_brief(&job->problems), changed = 0;
    double traced_before = 0, traced_after = 0;
    printf("%-*s  %-26s %10s  %-26s %10s %8s\n", width, "problem", "before", "us", "after", "us", "speed-up");
    for (int i = 0; i < job->verdicts.count; i++) {
        const verdict *result = job->verdicts.by_priority[i];
        print_verdict(result, width);
        if (!result->chosen)
            continue;
        changed += result->chosen != result->trials;
        traced_before += (double)result->task->calls * result->trials->seconds;
        traced_after += (double)result->task->calls * result->chosen->seconds;
    }
    printf("\n");
    if (traced_after > 0)
        printf("The traced calls would take %.4g s, where they took %.4g s.\n", traced_after, traced_before);
    printf("%s: %d of %d problems change kernel; new rules: %d.\n", job->output.name, changed,
           job->verdicts.count, job->rules.count);
}

/* ---- The command ---- */

static int read_budget(const char *typed, double *seconds) {
    char *end = NULL;
    *seconds = typed ? strtod(typed, &end) : INFINITY;
    if (typed && (!(*seconds > 0) || (*end && strcmp(end, "s") != 0)))
        return fail_unknown("--budget takes a positive number of seconds, not '%s'", typed);
    return 0;
}

static int prepare(tuning *job, const command_line *line) {
    const kd_device_info *device = &job->on->device;
    TRY(gather_problems(job->on, line, &job->problems));
    for (int i = 0; i < job->problems.count; i++)
        if (job->problems.items[i].forced.kernel[0])
            return fail("tune tries every kernel, so a problem cannot have kernel=");
    if (device->simulated)
        return fail(
            "%s is simulated, so nothing on it can be timed. Tune on the card itself; bench gives counts "
            "here",
            device->id);
    TRY(open_output(job->on, line, &job->output));
    open_checkpoint(job->on, job->output.path, &job->saved);
    return session_prepare_calls(job->on);
}

static int carry_out(tuning *job, const command_line *line) {
    double budget;
    TRY(read_budget(line->flags[FLAG_BUDGET], &budget));
    TRY(prepare(job, line));
    TRY(tune_problems(job->on, &job->problems, budget, &job->saved, &job->verdicts));
    job->rules = make_rules(job->on, &job->verdicts);
    TRY(stage_output(job->on, &job->output, &job->rules, &job->verdicts));
    print_summary(job);
    TRY(flush_output()); /* while a failure still leaves the old file */
    TRY(commit_output(&job->output));
    remove(job->saved.path);
    api->config_check(job->output.name, print_warning, NULL);
    return 0;
}

static int tune_in_session(session *on, const command_line *line) {
    tuning job = {.on = on};
    int status = carry_out(&job, line);
    free_rules(&job.rules);
    free_verdicts(&job.verdicts);
    close_checkpoint(&job.saved);
    close_output(&job.output);
    free_problems(&job.problems);
    return status;
}

/* In the server's own environment, the trials must not join its trace, nor the rules change under them. */
static int tune(const command_line *line) {
    unsetenv("KERNDIAL_TRACE");
    unsetenv("KERNDIAL_WATCH");
    return with_session(line, tune_in_session);
}

const command tune_command = {
    .name = "tune",
    .summary = "time every kernel on your problems, and write a config",
    .operands = "PROBLEM... | --trace FILE | --model NAME   -o FILE",
    .flags =
        WITH(DEVICE) | WITH(CONFIG) | WITH(TRACE) | WITH(MODEL) | WITH(TOKENS) | WITH(OUTPUT) | WITH(BUDGET),
    .help =
        "Times every kernel and parameter value that accepts each problem, with cold caches, and rejects "
        "any\n"
        "that gives a wrong result. Rules for wins that hold in a second timing are added to FILE; a new "
        "FILE\n"
        "starts from the config in force. A stopped run leaves FILE as it was, and the next one resumes.\n"
        "\n"
        "  kerndial tune --model model-Q4_K_M.gguf -o tuned.yaml\n"
        "  kerndial tune --model llama3-8b -o tuned.yaml\n"
        "  kerndial tune --trace server.trace --budget 60 -o tuned.yaml\n",
    .print_more_help = print_problem_help,
    .run = tune,
};
