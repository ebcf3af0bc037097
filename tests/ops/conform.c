/* Runs the conformance cases from a shell, for work on kernels. It needs no test framework. */
#include "notation/notation.h"
#include "standalone.h"

#include <conformance/selftest.h>
#include <inttypes.h>
#include <signal.h>

static const char usage[] = "usage: conform DEVICE [op=NAME] [kernel=NAME] [cases=N] [seed=N] [threads=N]\n"
                            "               [effort=quick|full|long] [part=all|fixed|random] [replay=CASE]\n";

static char crash_message[256];

static void on_crash(int signal_number) {
    if (write(STDERR_FILENO, crash_message, strlen(crash_message)) >= 0)
        raise(signal_number);
}

static void on_start(void *device, const char *replay) {
    snprintf(crash_message, sizeof crash_message, "stopped in: conform %s replay=%s\n", (const char *)device,
             replay);
}

static void on_failure(void *device, const char *replay, const char *report) {
    printf("FAIL %s\n  again: conform %s replay=%s\n\n", report, (const char *)device, replay);
    fflush(stdout);
}

static void on_kernel(void *device, const kd_kernel_report *report) {
    (void)device;
    printf("%-18s %-24s %8" PRId64 " runs %6" PRId64 " failed   worst error %.3f of its bound\n", report->op,
           report->kernel, report->runs, report->failures, report->worst);
}

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool parse(kd_item item, kd_selftest_options *options) {
    int64_t number = 0;
    bool is_number = !kd_word_integer(item.value, &number);
    int effort = kd_word_index(item.value, WORDS("full", "quick", "long"));
    int part = kd_word_index(item.value, WORDS("all", "fixed", "random"));
    if (kd_word_is(item.name, "effort") && effort >= 0)
        options->effort = (kd_effort)effort;
    else if (kd_word_is(item.name, "part") && part >= 0)
        options->part = (kd_selftest_part)part;
    else if (kd_word_is(item.name, "op"))
        options->op = item.value.at;
    else if (kd_word_is(item.name, "kernel"))
        options->kernel = item.value.at;
    else if (kd_word_is(item.name, "replay"))
        options->replay = item.value.at;
    else if (kd_word_is(item.name, "cases") && is_number)
        options->cases = number;
    else if (kd_word_is(item.name, "seed") && is_number)
        options->seed = (uint64_t)number;
    else if (kd_word_is(item.name, "threads") && is_number)
        options->threads = (int)number;
    else
        return false;
    return item.value.length;
}

static int run(const char *device, const kd_selftest_options *options) {
    kd_plugin plugin;
    kd_context *context = kd_open_device(&plugin, device);
    const kd_api *api = plugin.api;
    kd_selftest_result result;
    if (kd_selftest(api, context, options, &result) != KD_OK)
        fprintf(stderr, "%s\n%s", kd_conformance_error(), crash_message);
    printf("%s on %s: %" PRId64 " cases, %" PRId64 " skipped, %" PRId64 " runs, %" PRId64
           " failures, %d kernels never ran\n",
           result.passed ? "passed" : "FAILED", device, result.cases, result.skipped, result.runs,
           result.failures, result.kernels_never_run);
    api->context_destroy(context);
    kd_plugin_close(&plugin);
    return result.passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv) {
    kd_selftest_options options = {.effort = KD_EFFORT_QUICK,
                                   .starting = on_start,
                                   .failure = on_failure,
                                   .kernel_done = on_kernel,
                                   .user = argv[1]};
    bool understood = argc > 1;
    for (int i = 2; i < argc; i++)
        understood &= parse(kd_notation_argument(argv[i]), &options);
    if (!understood) {
        fputs(usage, stderr);
        return 2;
    }
    static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTERM};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        sigaction(signals[i], &(struct sigaction){.sa_handler = on_crash, .sa_flags = SA_RESETHAND}, NULL);
    return run(argv[1], &options);
}
