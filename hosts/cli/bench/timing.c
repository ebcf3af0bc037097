/* Times a contest's kernels with the device's events. */
#include "bench/contest.h"

#include <math.h>
#include <stdlib.h>

/* A replay lasts about this long, which dwarfs the gap between replays and the events' resolution. */
static const double replay_seconds = 1e-3;
/* A call this slow needs neither a second look nor a warm-up, and gets few replays. */
static const double slow_seconds = 20e-3;

enum { MAX_CALLS_PER_REPLAY = 256, SLOW_REPLAYS = 3 };

typedef struct interval {
    kd_event *start, *end;
} interval;

static int start_interval(const session *on, interval *span) {
    TRY(checked(api->event_create(on->context, &span->start)));
    TRY(checked(api->event_create(on->context, &span->end)));
    return checked(api->event_record(on->context, span->start, on->call.stream));
}

static int end_interval(const session *on, const interval *span) {
    return checked(api->event_record(on->context, span->end, on->call.stream));
}

static void free_interval(const session *on, const interval *span) {
    if (span->start)
        api->event_destroy(on->context, span->start);
    if (span->end)
        api->event_destroy(on->context, span->end);
}

static int time_one_call(const contest *match, const trial *entry, interval *span, double *seconds) {
    kd_call call = forcing(match->on->call, &entry->who);
    TRY(start_interval(match->on, span));
    TRY(conformance_checked(kd_workload_run(match->workload, 0, &call)));
    TRY(end_interval(match->on, span));
    return checked(api->event_elapsed(match->on->context, span->start, span->end, seconds));
}

int probe_trial(contest *match, trial *entry) {
    entry->seconds = INFINITY;
    for (int attempt = 0; attempt < 2; attempt++) {
        interval span = {0};
        double seconds = 0;
        int status = time_one_call(match, entry, &span, &seconds);
        free_interval(match->on, &span);
        TRY(blame(match, entry, status));
        entry->seconds = fmin(entry->seconds, seconds);
        if (seconds > 5 * slow_seconds)
            break;
    }
    return 0;
}

/* One kernel's graph, and its replays. */
typedef struct lap {
    kd_call call;
    kd_graph *graph; /* NULL on a runtime that cannot capture, where the calls are made each time */
    int calls;
    bool evicts; /* the graph touches too little to empty the caches by itself */
    interval replays[MAX_REPLAYS];
} lap;

/* Whole rounds through the copies where that is affordable; otherwise each copy at most once. */
static void plan_lap(const contest *match, double seconds, lap *run) {
    int copies = match->info.copies;
    int calls = (int)fmin(ceil(replay_seconds / seconds), MAX_CALLS_PER_REPLAY);
    bool rotation_is_cold = (uint64_t)copies * match->info.bytes >= match->cold_bytes;
    run->evicts =
        !rotation_is_cold || copies > MAX_CALLS_PER_REPLAY || (copies > 1 && copies * seconds > slow_seconds);
    if (run->evicts)
        run->calls = calls < copies ? calls : copies;
    else
        run->calls = (calls + copies - 1) / copies * copies;
}

static int make_calls(const contest *match, const lap *run) {
    for (int turn = 0; turn < run->calls; turn++)
        TRY(conformance_checked(kd_workload_run(match->workload, (uint64_t)turn, &run->call)));
    return 0;
}

static int launch_lap(const contest *match, const lap *run) {
    return run->graph ? checked(api->graph_launch(match->on->context, run->graph, run->call.stream))
                      : make_calls(match, run);
}

static int capture_lap(contest *match, const trial *entry, lap *run) {
    const session *on = match->on;
    plan_lap(match, entry->seconds, run);
    if (run->evicts && !match->evictor)
        TRY(checked(api->allocate(on->context, match->cold_bytes, &match->evictor)));

    run->call = forcing(on->call, &entry->who);
    kd_status begun = api->capture_begin(on->context, run->call.stream);
    if (begun != KD_OK)
        return begun == KD_UNSUPPORTED ? 0 : checked(begun);
    int status = make_calls(match, run);
    kd_status ended = api->capture_end(on->context, run->call.stream, &run->graph);
    return status ? status : checked(ended);
}

static int replay_lap(const contest *match, const lap *run, interval *span) {
    const session *on = match->on;
    if (run->evicts)
        TRY(checked(api->fill(on->context, match->evictor, 1, match->cold_bytes, on->call.stream)));
    TRY(start_interval(on, span));
    TRY(launch_lap(match, run));
    return end_interval(on, span);
}

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static int read_lap(const session *on, const lap *run, int replays, trial *entry) {
    double seconds[MAX_REPLAYS] = {0};
    for (int i = 0; i < replays; i++)
        TRY(checked(
            api->event_elapsed(on->context, run->replays[i].start, run->replays[i].end, &seconds[i])));
    qsort(seconds, (size_t)replays, sizeof *seconds, ascending);
    double median = fmax(seconds[replays / 2], 1e-9);
    entry->seconds = median / run->calls;
    entry->spread = (seconds[replays - 1 - replays / 4] - seconds[replays / 4]) / median;
    return 0;
}

/* Everything is queued before anything is awaited, so the device does not wait for the host. */
static int run_laps(contest *match, trial *const *entries, int count, int replays, lap *laps) {
    const session *on = match->on;
    for (int i = 0; i < count; i++) {
        TRY(capture_lap(match, entries[i], &laps[i]));
        if (entries[i]->seconds > slow_seconds && replays > SLOW_REPLAYS)
            replays = SLOW_REPLAYS;
    }
    for (int i = 0; i < count; i++)
        if (entries[i]->seconds <= slow_seconds)
            TRY(launch_lap(match, &laps[i]));
    for (int replay = 0; replay < replays; replay++)
        for (int i = 0; i < count; i++)
            TRY(replay_lap(match, &laps[i], &laps[i].replays[replay]));
    for (int i = 0; i < count; i++)
        TRY(read_lap(on, &laps[i], replays, entries[i]));
    return 0;
}

int time_trials(contest *match, trial *const *entries, int count, int replays) {
    const session *on = match->on;
    lap laps[MAX_TIMED_TOGETHER] = {0};
    int status = run_laps(match, entries, count, replays, laps);
    api->stream_synchronize(on->context, on->call.stream);
    for (int i = 0; i < count; i++) {
        if (laps[i].graph)
            api->graph_destroy(on->context, laps[i].graph);
        for (int replay = 0; replay < MAX_REPLAYS; replay++)
            free_interval(on, &laps[i].replays[replay]);
    }
    return status;
}
