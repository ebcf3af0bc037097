#include "cpu_stream.h"

#include "error.h"

#include <stdlib.h>
#include <string.h>

/* Either tasks, or a check of `tasks.args`. */
typedef struct launch {
    kd_tasks tasks;
    size_t args_bytes;
    kd_check_fn *check;
} launch;

/* A recorded launch, with its own copy of the arguments. */
typedef struct node {
    struct node *next;
    launch launch;
    max_align_t args[];
} node;

typedef struct graph {
    node *first, **end;
    bool incomplete; /* a launch could not be recorded */
} graph;

typedef struct stream {
    graph *capture;
} stream;

static graph *capture_of(kd_stream handle) {
    return handle ? ((stream *)handle)->capture : NULL;
}

static kd_status record(graph *capture, const launch *work) {
    node *added = malloc(sizeof *added + work->args_bytes);
    if (!added) {
        capture->incomplete = true;
        return kd_fail(KD_OUT_OF_MEMORY, "cpu: no memory to record a launch in the graph");
    }
    *added = (node){NULL, *work};
    added->launch.tasks.args = memcpy(added->args, work->tasks.args, work->args_bytes);
    *capture->end = added;
    capture->end = &added->next;
    return KD_OK;
}

static kd_status submit(kd_device *device, kd_stream handle, const launch *work) {
    graph *capture = capture_of(handle);
    if (capture)
        return record(capture, work);
    return work->check ? work->check(work->tasks.args)
                       : kd_pool_run(((kd_cpu_device *)device)->pool, &work->tasks);
}

kd_status kd_launch_tasks(const kd_job *job, kd_task_fn *task, int64_t count, const void *args,
                          size_t args_bytes) {
    const int threads = (int)job->request.problem->key[KD_KEY_COMPUTE_UNITS];
    return submit(job->device, job->stream, &(launch){{task, args, count, threads}, args_bytes});
}

kd_status kd_launch_check(const kd_job *job, kd_check_fn *check, const void *args, size_t args_bytes) {
    return submit(job->device, job->stream, &(launch){{.args = args}, args_bytes, check});
}

typedef struct transfer {
    void *to;
    const void *from; /* NULL for a fill */
    uint64_t bytes;
    uint8_t byte;
} transfer;

static void run_transfer(const void *args, int64_t task, void *scratch) {
    (void)task, (void)scratch;
    const transfer *move = args;
    if (move->from)
        memmove(move->to, move->from, move->bytes);
    else
        memset(move->to, move->byte, move->bytes);
}

static kd_status submit_transfer(kd_device *device, kd_stream handle, transfer move) {
    return submit(device, handle, &(launch){{run_transfer, &move, move.bytes > 0, 1}, sizeof move});
}

kd_status kd_cpu_copy(kd_device *device, void *to, const void *from, uint64_t bytes, kd_stream handle) {
    return submit_transfer(device, handle, (transfer){to, from, bytes, 0});
}

kd_status kd_cpu_fill(kd_device *device, void *to, uint8_t byte, uint64_t bytes, kd_stream handle) {
    return submit_transfer(device, handle, (transfer){to, NULL, bytes, byte});
}

kd_status kd_cpu_require_idle(kd_stream handle, const char *what) {
    if (capture_of(handle))
        return kd_fail(KD_INVALID_ARGUMENT, "%s: the stream is being captured", what);
    return KD_OK;
}

kd_status kd_cpu_stream_create(kd_device *device, kd_stream *handle) {
    (void)device;
    stream *created = calloc(1, sizeof *created);
    if (!created)
        return kd_fail(KD_OUT_OF_MEMORY, "cpu: no memory for a stream");
    *handle = created;
    return KD_OK;
}

kd_status kd_cpu_stream_destroy(kd_device *device, kd_stream handle) {
    kd_cpu_graph_destroy(device, (kd_graph *)capture_of(handle));
    free(handle);
    return KD_OK;
}

kd_status kd_cpu_capture_begin(kd_device *device, kd_stream handle) {
    (void)device;
    if (!handle)
        return kd_fail(KD_INVALID_ARGUMENT, "capture_begin: the default stream cannot be captured");
    KD_TRY(kd_cpu_require_idle(handle, "capture_begin"));
    graph *capture = calloc(1, sizeof *capture);
    if (!capture)
        return kd_fail(KD_OUT_OF_MEMORY, "cpu: no memory for a graph");
    capture->end = &capture->first;
    ((stream *)handle)->capture = capture;
    return KD_OK;
}

kd_status kd_cpu_capture_end(kd_device *device, kd_stream handle, kd_graph **result) {
    graph *capture = capture_of(handle);
    if (!capture)
        return kd_fail(KD_INVALID_ARGUMENT, "capture_end: the stream is not being captured");
    ((stream *)handle)->capture = NULL;
    if (capture->incomplete) {
        kd_cpu_graph_destroy(device, (kd_graph *)capture);
        return kd_fail(KD_OUT_OF_MEMORY, "capture_end: memory ran out while a launch was recorded");
    }
    *result = (kd_graph *)capture;
    return KD_OK;
}

kd_status kd_cpu_graph_launch(kd_device *device, kd_graph *recorded, kd_stream handle) {
    kd_status checked = KD_OK;
    for (const node *at = ((graph *)recorded)->first; at; at = at->next) {
        kd_status status = submit(device, handle, &at->launch);
        if (status == KD_INVALID_ARGUMENT)
            checked = kd_fail(status, "a scatter in the graph: %s", kd_last_error());
        else
            KD_TRY(status);
    }
    return checked;
}

kd_status kd_cpu_graph_destroy(kd_device *device, kd_graph *recorded) {
    (void)device;
    for (node *at = recorded ? ((graph *)recorded)->first : NULL, *next; at; at = next) {
        next = at->next;
        free(at);
    }
    free(recorded);
    return KD_OK;
}
