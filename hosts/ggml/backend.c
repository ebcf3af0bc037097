#include "backend.h"

#include "events.h"
#include "exchange.h"
#include "graph/compile.h"
#include "graph/replay.h"
#include "graph/scratch.h"
#include "releases.h"
#include "transfer.h"

#include <ggml-impl.h>

typedef struct gg_backend {
    struct ggml_backend handle;
    gg_device *device;
    void *workspace;
    void *scratch;
    size_t scratch_bytes;
    int threads; /* of the CPU device; 0 for all */
    gg_replay replay;
} gg_backend;

/* Programs point into the scratch memory, so they go with it. */
static void release_scratch(gg_backend *backend) {
    replay_clear(&backend->replay);
    device_ok(backend->device, kd->release(backend->device->context, backend->scratch));
    backend->scratch = NULL;
    backend->scratch_bytes = 0;
}

static bool reserve_scratch(gg_backend *backend, size_t bytes) {
    if (bytes <= backend->scratch_bytes)
        return true;
    release_scratch(backend);
    bytes = GGML_PAD(bytes, (size_t)1 << 20);
    if (!device_ok(backend->device, kd->allocate(backend->device->context, bytes, &backend->scratch)))
        return false;
    backend->scratch_bytes = bytes;
    return true;
}

/* NULL if the device has no room for its temporaries. */
static gg_cached *add_program(gg_backend *backend, const struct ggml_cgraph *graph) {
    gg_program program = {.device = backend->device,
                          .call = {.size = sizeof(kd_call),
                                   .stream = backend->replay.stream,
                                   .workspace = backend->workspace,
                                   .workspace_bytes = backend->device->info.workspace_bytes,
                                   .threads = backend->threads}};
    compile(&program, graph);
    gg_scratch_plan plan = scratch_plan(&program);
    bool reserved = reserve_scratch(backend, plan.bytes);
    scratch_apply(plan, &program, backend->scratch);
    if (reserved)
        return replay_add(&backend->replay, graph, program);
    free(program.steps);
    return NULL;
}

static enum ggml_status graph_compute(ggml_backend_t handle, struct ggml_cgraph *graph) {
    gg_backend *backend = handle->context;
    gg_cached *cached = replay_find(&backend->replay, graph);
    if (!cached)
        cached = add_program(backend, graph);
    if (!cached)
        return GGML_STATUS_ALLOC_FAILED;
    if (cached->program.call.threads != backend->threads) { /* captured graphs keep theirs */
        replay_clear(&backend->replay);
        return graph_compute(handle, graph);
    }
    return replay_run(&backend->replay, cached, graph) ? GGML_STATUS_SUCCESS : GGML_STATUS_FAILED;
}

static void synchronize(ggml_backend_t handle) {
    replay_wait(&((gg_backend *)handle->context)->replay);
}

static void copy_async(ggml_backend_t handle, const struct ggml_tensor *tensor, gg_runs run,
                       enum gg_direction direction) {
    gg_backend *backend = handle->context;
    gg_queue queue = {backend->replay.stream, backend->workspace, backend->device->info.workspace_bytes};
    if (device_holds(backend->device, tensor)) {
        transfer_async(tensor, run, queue, direction);
        return;
    }
    synchronize(handle);
    if (direction == TO_DEVICE)
        ggml_backend_tensor_set((struct ggml_tensor *)tensor, run.host, run.offset, run.bytes);
    else
        ggml_backend_tensor_get(tensor, run.host, run.offset, run.bytes);
}

static void set_tensor_async(ggml_backend_t handle, struct ggml_tensor *tensor, const void *data,
                             size_t offset, size_t bytes) {
    copy_async(handle, tensor, (gg_runs){(char *)data, offset, bytes, 1}, TO_DEVICE);
}

static void get_tensor_async(ggml_backend_t handle, const struct ggml_tensor *tensor, void *data,
                             size_t offset, size_t bytes) {
    copy_async(handle, tensor, (gg_runs){data, offset, bytes, 1}, TO_HOST);
}

/* Built without OpenMP, ggml's CPU backend has threads that poll for a long while after any graph, even the
 * lookup of one embedding, on the cores that the CPU device needs. It pauses them when their pool is
 * detached, and llama.cpp attaches that again before each evaluation. */
static void pause_threads_of(ggml_backend_t other) {
    typedef void set_threadpool_fn(ggml_backend_t backend, ggml_threadpool_t pool);
    ggml_backend_dev_t device = ggml_backend_get_device(other);
    if (ggml_backend_dev_type(device) != GGML_BACKEND_DEVICE_TYPE_CPU)
        return;
    set_threadpool_fn *set_threadpool = (set_threadpool_fn *)ggml_backend_reg_get_proc_address(
        ggml_backend_dev_backend_reg(device), "ggml_backend_cpu_set_threadpool");
    if (set_threadpool)
        set_threadpool(other, NULL);
}

/* This is where the scheduler passes from another backend's part of a graph to ours. */
static bool take_input(ggml_backend_t from_backend, ggml_backend_t handle, const struct ggml_tensor *from,
                       struct ggml_tensor *to) {
    if (((gg_backend *)handle->context)->device->info.kind == KD_DEVICE_CPU)
        pause_threads_of(from_backend);
    return exchange_copy(from_backend, handle, from, to);
}

static void free_backend(ggml_backend_t handle) {
    gg_backend *backend = handle->context;
    gg_device *device = backend->device;
    exchange_leave(handle);
    release_scratch(backend);
    ggml_backend_free(backend->replay.fallback.cpu);
    device_ok(device, kd->release(device->context, backend->workspace));
    device_ok(device, kd->stream_destroy(device->context, backend->replay.capture_stream));
    device_ok(device, kd->stream_destroy(device->context, backend->replay.stream));
    device->users--;
    free(backend);
}

static const char *get_name(ggml_backend_t handle) {
    return ((gg_backend *)handle->context)->device->name;
}

bool backend_is_ours(ggml_backend_t handle) {
    return handle->iface.get_name == get_name;
}

kd_rank backend_rank(ggml_backend_t handle) {
    gg_backend *backend = handle->context;
    return (kd_rank){backend->device->context, backend->replay.stream};
}

void backend_set_threads(ggml_backend_t handle, int threads) {
    gg_backend *backend = handle->context;
    if (backend->device->info.kind == KD_DEVICE_CPU && !is_set("KERNDIAL_THREADS"))
        backend->threads = MAX(threads, 0);
}

ggml_backend_t backend_create(gg_device *device) {
    static ggml_guid guid = {'k',  'e',  'r',  'n',  'd',  'i',  'a',  'l',
                             0x5e, 0x1c, 0x90, 0x6a, 0x27, 0xb3, 0x48, 0xd1};
    gg_backend *backend = device_open(device) ? calloc(1, sizeof *backend) : NULL;
    if (!backend)
        return NULL;
    backend->handle = (struct ggml_backend){
        .guid = &guid,
        .iface =
            {
                .get_name = get_name,
                .free = free_backend,
                .set_tensor_async = set_tensor_async,
                .get_tensor_async = get_tensor_async,
                .cpy_tensor_async = take_input,
                .synchronize = synchronize,
                .graph_compute = graph_compute,
                .event_record = event_record,
                .event_wait = event_wait,
#if GGML_IS_AT_LEAST(0, 27)
                .graph_optimize = keep_fused_inputs,
#endif
            },
        .device = &device->handle,
        .context = backend,
    };
    backend->device = backend->replay.device = device;
    device->users++;

    const char *graphs = getenv("KERNDIAL_GGML_GRAPHS");
    bool replays = !graphs || strcmp(graphs, "0") != 0;
    uint64_t workspace_bytes = device->info.workspace_bytes;
    if (device_ok(device, kd->stream_create(device->context, &backend->replay.stream)) &&
        (!replays ||
         device_ok(device, kd->stream_create(device->context, &backend->replay.capture_stream))) &&
        (!workspace_bytes ||
         device_ok(device, kd->allocate(device->context, workspace_bytes, &backend->workspace))))
        return &backend->handle;
    free_backend(&backend->handle);
    return NULL;
}
