#include "bench/timing.h"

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

static int time_one_call(const comparison *compared, const trial *entry, interval *span, double *seconds) {
    kd_call call = forcing(compared->on->call, &entry->who);
    TRY(start_interval(compared->on, span));
    TRY(conformance_checked(kd_workload_run(compared->workload, 0, &call)));
    TRY(end_interval(compared->on, span));
    return checked(api->event_elapsed(compared->on->context, span->start, span->end, seconds));
}

int probe_trial(comparison *compared, trial *entry) {
    entry->seconds = INFINITY;
    for (int attempt = 0; attempt < 2; attempt++) {
        interval span = {0};
        double seconds = 0;
        int status = time_one_call(compared, entry, &span, &seconds);
        free_interval(compared->on, &span);
        TRY(blame(compared, entry, status));
        entry->seconds = fmin(entry->seconds, seconds);
        if (seconds > 5 * slow_seconds)
            break;
    }
    return 0;
}

/* One kernel's graph, and its replays. */
typedef struct timed_graph {
    kd_call call;
    kd_graph *graph; /* NULL on a runtime that cannot capture, where the calls are made each time */
    int calls;
    bool evicts; /* the graph touches too little to empty the caches by itself */
    interval replays[MAX_REPLAYS];
} timed_graph;

/* Whole rounds through the copies where that is affordable; otherwise each copy at most once. */
static void plan_graph(const comparison *compared, double seconds, timed_graph *run) {
    int copies = compared->info.copies;
    int calls = (int)fmin(ceil(replay_seconds / seconds), MAX_CALLS_PER_REPLAY);
    bool rotation_is_cold = (uint64_t)copies * compared->info.bytes >= compared->cold_bytes;
    run->evicts =
        !rotation_is_cold || copies > MAX_CALLS_PER_REPLAY || (copies > 1 && copies * seconds > slow_seconds);
    if (run->evicts)
        run->calls = calls < copies ? calls : copies;
    else
        run->calls = (calls + copies - 1) / copies * copies;
}

static int make_calls(const comparison *compared, const timed_graph *run) {
    for (int turn = 0; turn < run->calls; turn++)
        TRY(conformance_checked(kd_workload_run(compared->workload, (uint64_t)turn, &run->call)));
    return 0;
}

static int launch_graph(const comparison *compared, const timed_graph *run) {
    return run->graph ? checked(api->graph_launch(compared->on->context, run->graph, run->call.stream))
                      : make_calls(compared, run);
}

static int capture_graph(comparison *compared, const trial *entry, timed_graph *run) {
    const session *on = compared->on;
    plan_graph(compared, entry->seconds, run);
    if (run->evicts && !compared->evictor)
        TRY(checked(api->allocate(on->context, compared->cold_bytes, &compared->evictor)));

    run->call = forcing(on->call, &entry->who);
    kd_status begun = api->capture_begin(on->context, run->call.stream);
    if (begun != KD_OK)
        return begun == KD_UNSUPPORTED ? 0 : checked(begun);
    int status = make_calls(compared, run);
    kd_status ended = api->capture_end(on->context, run->call.stream, &run->graph);
    return status ? status : checked(ended);
}

static int replay_graph(const comparison *compared, const timed_graph *run, interval *span) {
    const session *on = compared->on;
    if (run->evicts)
        TRY(checked(api->fill(on->context, compared->evictor, 1, compared->cold_bytes, on->call.stream)));
    TRY(start_interval(on, span));
    TRY(launch_graph(compared, run));
    return end_interval(on, span);
}

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static int read_times(const session *on, const timed_graph *run, int replays, trial *entry) {
    double seconds[MAX_REPLAYS] = {0};
    for (int i = 0; i < replays; i++)
        TRY(checked(
            api->event_elapsed(on->context, run->replays[i].start, run->replays[i].end, &seconds[i])));
    qsort(seconds, (size_t)replays, sizeof *seconds, ascending);
    double median = fmax(seconds[replays / 2], 1e-9);
    entry->seconds = median / run->calls;
    entry->fastest = fmin(entry->fastest, seconds[0] / run->calls);
    entry->spread = (seconds[replays - 1 - replays / 4] - seconds[replays / 4]) / median;
    return 0;
}

/* Everything is queued before anything is awaited, so the device does not wait for the host. */
static int time_graphs(comparison *compared, trial *const *entries, int count, int replays,
                       timed_graph *graphs) {
    const session *on = compared->on;
    for (int i = 0; i < count; i++)
        TRY(capture_graph(compared, entries[i], &graphs[i]));
    for (int i = 0; i < count; i++)
        if (entries[i]->seconds <= slow_seconds)
            TRY(launch_graph(compared, &graphs[i]));
    for (int replay = 0; replay < replays; replay++)
        for (int i = 0; i < count; i++)
            TRY(replay_graph(compared, &graphs[i], &graphs[i].replays[replay]));
    for (int i = 0; i < count; i++)
        TRY(read_times(on, &graphs[i], replays, entries[i]));
    return 0;
}

static int affordable_replays(trial *const *entries, int count, int replays) {
    for (int i = 0; i < count; i++)
        if (entries[i]->seconds > slow_seconds && replays > SLOW_REPLAYS)
            return SLOW_REPLAYS;
    return replays;
}

double seconds_to_time(trial *const *entries, int count, int replays) {
    double round = 0;
    for (int i = 0; i < count; i++)
        round += fmax(entries[i]->seconds, replay_seconds);
    return round * affordable_replays(entries, count, replays);
}

int time_trials(comparison *compared, trial *const *entries, int count, int replays) {
    const session *on = compared->on;
    timed_graph graphs[MAX_TIMED_TOGETHER] = {0};
    int status = time_graphs(compared, entries, count, affordable_replays(entries, count, replays), graphs);
    api->stream_synchronize(on->context, on->call.stream);
    for (int i = 0; i < count; i++) {
        if (graphs[i].graph)
            api->graph_destroy(on->context, graphs[i].graph);
        for (int replay = 0; replay < MAX_REPLAYS; replay++)
            free_interval(on, &graphs[i].replays[replay]);
    }
    return status;
}

int measure_trial(comparison *compared, trial *entry) {
    TRY(check_trial(compared, entry));
    if (entry->wrong)
        return 0;
    TRY(probe_trial(compared, entry));
    return time_trials(compared, &entry, 1, 7);
}
