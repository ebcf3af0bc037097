/* The real plugin behind a clock that the test sets, so that bench and tune can be tested without timing
 * anything. RIGGED_COSTS is a list of "TEXT:FIXED:PER_ROW"; a GEMM takes FIXED + PER_ROW * m microseconds by
 * the first entry whose TEXT is part of "kernel params". A "!" after the entry also spoils that kernel's
 * result. With RIGGED_NO_GRAPHS set, nothing can be captured. With RIGGED_NOISE=N, generic takes ten times as
 * long until it has been timed N times. The command RIGGED_DO runs before the first GEMM that has RIGGED_WHEN
 * in its "kernel params problem". */
#include <kerndial/loader.h>
#include <stdbool.h>
#include <stdio.h>

struct kd_event {
    double microseconds;
};

struct kd_graph {
    double microseconds;
};

static const kd_api *real;
static double clock_microseconds;
static kd_graph *capturing;

static int noisy_timings;
static bool captured_generic;

static void do_when_asked(const kd_choice *choice) {
    char call[sizeof *choice];
    snprintf(call, sizeof call, "%s %s %s", choice->kernel, choice->params, choice->problem);
    static bool done;
    const char *when = getenv("RIGGED_WHEN");
    if (done || !when || !strstr(call, when))
        return;
    done = true;
    /* system() would ignore SIGINT meanwhile. */
    FILE *shell = popen("eval \"$RIGGED_DO\"", "w"); // NOLINT(bugprone-command-processor)
    if (!shell || pclose(shell))
        abort();
}

static double cost_of(const kd_choice *choice, int64_t rows, bool *spoils) {
    char name[256], part[64];
    snprintf(name, sizeof name, "%s %s", choice->kernel, choice->params);
    for (char *entry = getenv("RIGGED_COSTS"); entry && *entry; entry += strspn(entry, "! ")) {
        snprintf(part, sizeof part, "%.*s", (int)strcspn(entry, ":"), entry);
        double fixed = strtod(entry + strlen(part) + 1, &entry), per_row = strtod(entry + 1, &entry);
        if (strstr(name, part)) {
            *spoils = *entry == '!';
            return fixed + per_row * (double)rows;
        }
    }
    abort();
}

/* Moves the clock, or that of the graph being captured. Says whether to spoil the result. */
static bool charge(const kd_choice *choice, const kd_tensor *c) {
    bool spoils = false;
    double cost = cost_of(choice, c->shape[c->rank - 2], &spoils);
    bool generic = !strcmp(choice->kernel, "generic");
    cost *= generic && noisy_timings > 0 ? 10 : 1;
    do_when_asked(choice);
    captured_generic = generic;
    *(capturing ? &capturing->microseconds : &clock_microseconds) += cost;
    return spoils;
}

#define RIGGED_GEMM(op)                                                                              \
    static kd_status op(kd_context *context, const kd_##op##_args *args, const kd_call *call) {      \
        if (call->flags & KD_CALL_DRY_RUN)                                                           \
            return real->op(context, args, call);                                                    \
        kd_choice choice = {.size = sizeof choice};                                                  \
        kd_call asking = *call;                                                                      \
        asking.choice = &choice;                                                                     \
        asking.flags = KD_CALL_DRY_RUN;                                                              \
        kd_status status = real->op(context, args, &asking);                                         \
        bool spoils = status == KD_OK && charge(&choice, args->c);                                   \
        if (status != KD_OK || capturing)                                                            \
            return status;                                                                           \
        status = real->op(context, args, call);                                                      \
        return status == KD_OK && spoils ? real->fill(context, args->c->data, 0x7b, 4, call->stream) \
                                         : status;                                                   \
    }

RIGGED_GEMM(gemm_i8)
RIGGED_GEMM(gemm_quant)
RIGGED_GEMM(gemm_float)

static kd_status event_create(kd_context *context, kd_event **event) {
    (void)context;
    return (*event = calloc(1, sizeof **event)) ? KD_OK : KD_OUT_OF_MEMORY;
}

static kd_status event_destroy(kd_context *context, kd_event *event) {
    (void)context;
    free(event);
    return KD_OK;
}

static kd_status event_record(kd_context *context, kd_event *event, kd_stream stream) {
    (void)context, (void)stream;
    event->microseconds = clock_microseconds;
    return KD_OK;
}

static kd_status event_elapsed(kd_context *context, kd_event *start, kd_event *end, double *seconds) {
    (void)context;
    *seconds = (end->microseconds - start->microseconds) * 1e-6;
    return KD_OK;
}

static kd_status capture_begin(kd_context *context, kd_stream stream) {
    (void)context, (void)stream;
    if (getenv("RIGGED_NO_GRAPHS"))
        return KD_UNSUPPORTED;
    return (capturing = calloc(1, sizeof *capturing)) ? KD_OK : KD_OUT_OF_MEMORY;
}

static kd_status capture_end(kd_context *context, kd_stream stream, kd_graph **graph) {
    (void)context, (void)stream;
    noisy_timings -= captured_generic;
    *graph = capturing;
    capturing = NULL;
    return KD_OK;
}

static kd_status graph_launch(kd_context *context, kd_graph *graph, kd_stream stream) {
    (void)context, (void)stream;
    clock_microseconds += graph->microseconds;
    return KD_OK;
}

static kd_status graph_destroy(kd_context *context, kd_graph *graph) {
    (void)context;
    free(graph);
    return KD_OK;
}

/* With this clock a simulated card can be tuned too. */
static kd_status context_device(kd_context *context, kd_device_info *info) {
    kd_status status = real->context_device(context, info);
    info->simulated = 0;
    return status;
}

/* So little that no time goes into emptying caches. */
static kd_status memory_free(kd_context *context, uint64_t *bytes) {
    (void)context;
    *bytes = 256 << 10;
    return KD_OK;
}

const kd_api *kd_get_api(uint32_t version) {
    static kd_plugin plugin;
    static kd_api rigged;
    real = kd_plugin_open(&plugin, KD_BUILD_DIR "/libkerndial.so");
    if (!real || version > KD_ABI_VERSION)
        return NULL;
    const char *noise = getenv("RIGGED_NOISE");
    noisy_timings = noise ? (int)strtol(noise, NULL, 10) : 0;
    rigged = *real;
#define RIG(function) rigged.function = function
    RIG(gemm_i8), RIG(gemm_quant), RIG(gemm_float), RIG(context_device), RIG(memory_free);
    RIG(event_create), RIG(event_destroy), RIG(event_record), RIG(event_elapsed);
    RIG(capture_begin), RIG(capture_end), RIG(graph_launch), RIG(graph_destroy);
    return &rigged;
}
