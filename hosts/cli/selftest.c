/* kerndial selftest */
#include "selftest.h"

#include <conformance/selftest.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

typedef struct printer {
    const session *on;
    int kernels;
} printer;

static void print_progress(void *user, int64_t done, int64_t total) {
    (void)user;
    fprintf(stderr, "\r\033[K");
    if (done < total)
        fprintf(stderr, "case %" PRId64 " of %" PRId64 "\r", done, total);
}

static void print_failure(void *user, const char *replay, const char *report) {
    const printer *to = user;
    printf("FAILED %s\n  again: kerndial selftest --device %s --replay '%s'\n\n", report, to->on->device.id,
           replay);
    fflush(stdout);
}

static void print_kernel(void *user, const kd_kernel_report *report) {
    printer *to = user;
    if (!to->kernels++)
        printf("%-17s %-24s %7s %12s\n", "op", "kernel", "runs", "error/bound");
    printf("%-17s %-24s %7" PRId64 " %12.3g  ", report->op, report->kernel, report->runs, report->worst);
    if (report->failures)
        printf("FAILED %" PRId64 "\n", report->failures);
    else
        printf("%s\n", report->runs ? "ok" : "never run");
}

int print_selftest(const session *on, const command_line *line, bool *passed) {
    if (line->flags[FLAG_QUICK] && line->flags[FLAG_LONG])
        return fail("give --quick or --long, not both");
    printer to = {on, 0};
    kd_selftest_options options = {.effort = line->flags[FLAG_LONG] ? KD_EFFORT_LONG : KD_EFFORT_FULL,
                                   .op = line->flags[FLAG_OP],
                                   .kernel = line->flags[FLAG_KERNEL],
                                   .replay = line->flags[FLAG_REPLAY],
                                   .progress = isatty(STDERR_FILENO) ? print_progress : NULL,
                                   .failure = print_failure,
                                   .kernel_done = print_kernel,
                                   .user = &to};
    if (line->flags[FLAG_QUICK])
        options.effort = KD_EFFORT_QUICK;
    int64_t seed = 0;
    TRY(number_flag(line, FLAG_SEED, 0, &seed));
    TRY(number_flag(line, FLAG_CASES, 1, &options.cases));
    options.seed = (uint64_t)seed;

    kd_selftest_result result = {0};
    TRY(conformance_checked(kd_selftest(api, on->context, &options, &result)));
    printf("\nselftest %s on %s (%s%s): %d kernels, %" PRId64 " cases, %" PRId64 " runs",
           result.passed ? "passed" : "FAILED", on->device.id, on->device.arch,
           on->device.simulated ? ", simulated" : "", result.kernels, result.cases, result.runs);
    if (result.graph_nodes)
        printf(", a graph of %d nodes", result.graph_nodes);
    if (!result.passed)
        printf(", %" PRId64 " failures, %d kernels never run", result.failures, result.kernels_never_run);
    if (result.skipped)
        printf(", %" PRId64 " cases skipped for lack of memory", result.skipped);
    putchar('\n');
    *passed = result.passed;
    return 0;
}

static int selftest(session *on, const command_line *line) {
    bool passed;
    TRY(print_selftest(on, line, &passed));
    return passed ? 0 : fail("the selftest failed on %s", on->device.id);
}

const command selftest_command = {
    .name = "selftest",
    .summary = "check every kernel of a device against float64 references",
    .flags = WITH(DEVICE) | WITH(CONFIG) | WITH(QUICK) | WITH(LONG) | WITH(OP) | WITH(KERNEL) | WITH(SEED) |
             WITH(CASES) | WITH(REPLAY),
    .help = "Runs every kernel of the device on fixed and on seeded random cases, and compares each result "
            "with a\n"
            "float64 reference. It prints each kernel's worst error as a fraction of the documented bound, "
            "and for\n"
            "a failure the command that repeats it.\n",
    .run_in_session = selftest,
};
