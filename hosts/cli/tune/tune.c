/* kerndial tune */
#include "atomic_file.h"
#include "tune/rewrite.h"

#include <inttypes.h>
#include <math.h>

typedef struct tuning {
    session *on;
    const char *destination;
    problem_list problems;
    verdict_list verdicts;
    rule_list rules;
    atomic_file file;
} tuning;

/* ---- The new file is proven before it replaces anything ---- */

static int check_selection(const session *tuned, const verdict_list *verdicts) {
    for (int i = 0; i < verdicts->count; i++) {
        const verdict *result = &verdicts->items[i];
        kd_choice choice;
        TRY(checked(choose(tuned, result->task->full, NULL, &choice)));
        candidate selected = candidate_of(&choice);
        if (result->chosen && !same_candidate(&selected, &result->chosen->who))
            return fail("the tuned rules give %s to %s, and not to %s", result->task->brief,
                        name_of(&selected).text, name_of(&result->chosen->who).text);
    }
    return 0;
}

static int check_draft(const tuning *job) {
    TRY(checked(api->config_check(job->file.temporary, NULL, NULL)));
    kd_context_options options = {
        .size = sizeof options, .device = job->on->device.id, .config = job->file.temporary};
    session tuned = {0};
    TRY(checked(api->context_create(&options, &tuned.context)));
    int status = check_selection(&tuned, &job->verdicts);
    api->context_destroy(tuned.context);
    return status;
}

static int write_draft(tuning *job, config_source *source) {
    TRY(atomic_open(&job->file, job->destination));
    char *content = rewrite_config(source, &job->rules, job->on->device.name);
    fputs(content, job->file.stream);
    free(content);
    TRY(atomic_close(&job->file));
    return check_draft(job);
}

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
        const verdict *result = &job->verdicts.items[i];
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
    printf("%s: %d of %d problems change kernel; new rules: %d.\n", job->destination, changed,
           job->verdicts.count, job->rules.count);
}

/* ---- The command ---- */

static int read_budget(const char *typed, double *seconds) {
    char *end = NULL;
    *seconds = typed ? strtod(typed, &end) : 0;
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
    if (!job->destination)
        return fail("tune needs -o FILE, the config to write");

    /* Now, rather than after minutes of timing. */
    TRY(atomic_open(&job->file, job->destination));
    bool regular = job->file.temporary[0];
    atomic_discard(&job->file);
    return regular ? session_prepare_calls(job->on) : fail("%s is not a regular file", job->destination);
}

static int search_and_write(tuning *job, config_source *source, double budget) {
    TRY(search(job->on, &job->problems, budget, &job->verdicts));
    job->rules = make_rules(job->on, &job->verdicts);
    TRY(write_draft(job, source));
    print_summary(job);
    TRY(flush_output()); /* the last step that can fail and leave the old file */
    TRY(atomic_commit(&(atomic_file *){&job->file}, 1));
    api->config_check(job->destination, print_warning, NULL);
    return 0;
}

static int carry_out(tuning *job, const command_line *line) {
    double budget;
    config_source source;
    TRY(read_budget(line->flags[FLAG_BUDGET], &budget));
    TRY(prepare(job, line));
    TRY(load_config_source(job->on, &source));
    int status = search_and_write(job, &source, budget);
    free_config_source(&source);
    return status;
}

static int tune_in_session(session *on, const command_line *line) {
    tuning job = {.on = on, .destination = line->flags[FLAG_OUTPUT]};
    int status = carry_out(&job, line);
    atomic_discard(&job.file);
    free_rules(&job.rules);
    free_verdicts(&job.verdicts);
    free(job.problems.items);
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
    .help = "Times every kernel and parameter value that accepts each problem, with cold caches, and rejects "
            "any\n"
            "that gives a wrong result. It writes the config in force with rules for the winners ahead of "
            "its own.\n"
            "A kernel stays when the gain is within noise. The file is written whole or not at all.\n"
            "\n"
            "  kerndial tune --model llama3-8b -o tuned.yaml\n"
            "  kerndial tune --trace server.trace --budget 60 -o tuned.yaml\n",
    .print_more_help = print_problem_help,
    .run = tune,
};
