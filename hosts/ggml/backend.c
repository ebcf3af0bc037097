/* A graph is translated to a program, which runs call by call the first time. When the same program comes
 * again, as it does for each token, it is captured and from then on replayed, until the config changes. */
#include "backend.h"

#include "translate.h"

#include <ggml-impl.h>

enum { REMEMBERED = 16 };

typedef struct remembered {
    gg_program program;
    uint64_t uid;      /* of the ggml graph that last gave this program; 0 if it had none */
    uint64_t last_use; /* 0 for a free place */
    kd_graph *graph;
    uint64_t generation; /* of the config that chose the graph's kernels */
} remembered;

typedef struct gg_backend {
    gg_device *device;
    kd_call call; /* the stream and the workspace */
    void *scratch;
    size_t scratch_bytes;
    bool captures;
    uint64_t uses;
    remembered programs[REMEMBERED];
} gg_backend;

static bool wait_until_idle(gg_backend *backend) {
    return device_ok(backend->device, kd->stream_synchronize(backend->device->context, backend->call.stream));
}

static void drop_graph(gg_backend *backend, remembered *entry) {
    if (!entry->graph)
        return;
    wait_until_idle(backend);
    device_ok(backend->device, kd->graph_destroy(backend->device->context, entry->graph));
    entry->graph = NULL;
}

static void forget(gg_backend *backend, remembered *entry) {
    drop_graph(backend, entry);
    free(entry->program.steps);
    *entry = (remembered){0};
}

/* Programs point into the scratch memory, so they go with it. */
static void release_scratch(gg_backend *backend) {
    wait_until_idle(backend);
    for (int i = 0; i < REMEMBERED; i++)
        forget(backend, &backend->programs[i]);
    if (backend->scratch)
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

static remembered *find_by_uid(gg_backend *backend, uint64_t uid) {
    for (int i = 0; uid && i < REMEMBERED; i++)
        if (backend->programs[i].uid == uid)
            return &backend->programs[i];
    return NULL;
}

/* Takes the program over. A new one replaces that which has gone unused for longest. */
static remembered *remember(gg_backend *backend, gg_program program) {
    remembered *oldest = backend->programs;
    for (remembered *entry = backend->programs; entry < backend->programs + REMEMBERED; entry++) {
        if (entry->last_use && programs_equal(&entry->program, &program)) {
            free(program.steps);
            return entry;
        }
        if (entry->last_use < oldest->last_use)
            oldest = entry;
    }
    forget(backend, oldest);
    oldest->program = program;
    return oldest;
}

static void capture(gg_backend *backend, remembered *entry) {
    kd_context *context = backend->device->context;
    kd_status status = kd->capture_begin(context, backend->call.stream);
    if (status == KD_OK) {
        kd_status recorded = program_run(&entry->program, backend->device, &backend->call);
        status = kd->capture_end(context, backend->call.stream, &entry->graph);
        if (recorded != KD_OK)
            status = recorded;
    }
    if (status == KD_OK)
        return;
    GGML_LOG_WARN("kerndial: %s: going on without graph replay: %s\n", backend->device->name,
                  kd->last_error());
    drop_graph(backend, entry);
    backend->captures = false;
}

static kd_status launch(gg_backend *backend, remembered *entry) {
    kd_context *context = backend->device->context;
    uint64_t generation = kd->config_generation(context);
    if (generation != entry->generation)
        drop_graph(backend, entry);
    entry->generation = generation;
    if (!entry->graph && entry->last_use && entry->program.count && backend->captures)
        capture(backend, entry);
    entry->last_use = ++backend->uses;
    if (!entry->graph)
        return program_run(&entry->program, backend->device, &backend->call);
    kd_status status = kd->graph_launch(context, entry->graph, backend->call.stream);
    device_ok(backend->device, status);
    return status;
}

static enum ggml_status graph_compute(ggml_backend_t handle, struct ggml_cgraph *graph) {
    gg_backend *backend = handle->context;
    remembered *entry = find_by_uid(backend, graph->uid);
    if (!entry) {
        gg_program program;
        if (!reserve_scratch(backend, scratch_bytes_for(graph)))
            return GGML_STATUS_ALLOC_FAILED;
        if (!translate(graph, backend->scratch, &program))
            return GGML_STATUS_FAILED;
        entry = remember(backend, program);
        entry->uid = graph->uid;
    }
    return launch(backend, entry) == KD_OK ? GGML_STATUS_SUCCESS : GGML_STATUS_FAILED;
}

/* ggml would go on to read results that were never computed. */
static void synchronize(ggml_backend_t handle) {
    if (!wait_until_idle(handle->context))
        GGML_ABORT("kerndial: the device failed");
}

static void destroy(gg_backend *backend) {
    gg_device *device = backend->device;
    release_scratch(backend);
    if (backend->call.workspace)
        device_ok(device, kd->release(device->context, backend->call.workspace));
    if (backend->call.stream)
        device_ok(device, kd->stream_destroy(device->context, backend->call.stream));
    device->users--;
}

static void free_backend(ggml_backend_t handle) {
    destroy(handle->context);
    free(handle);
}

static const char *get_name(ggml_backend_t handle) {
    return ((gg_backend *)handle->context)->device->name;
}

ggml_backend_t backend_create(gg_device *device) {
    static ggml_guid guid = {'k',  'e',  'r',  'n',  'd',  'i',  'a',  'l',
                             0x5e, 0x1c, 0x90, 0x6a, 0x27, 0xb3, 0x48, 0xd1};
    struct {
        struct ggml_backend handle;
        gg_backend backend;
    } *both = device_open(device) ? calloc(1, sizeof *both) : NULL;
    if (!both)
        return NULL;

    const char *graphs = getenv("KERNDIAL_GGML_GRAPHS");
    gg_backend *backend = &both->backend;
    backend->device = device;
    backend->captures = !graphs || strcmp(graphs, "0") != 0;
    backend->call = (kd_call){.size = sizeof(kd_call), .workspace_bytes = device->info.workspace_bytes};
    both->handle = (struct ggml_backend){
        .guid = &guid,
        .iface = {.get_name = get_name,
                  .free = free_backend,
                  .synchronize = synchronize,
                  .graph_compute = graph_compute},
        .device = &device->handle,
        .context = backend,
    };
    device->users++;

    kd_call *call = &backend->call;
    if (device_ok(device, kd->stream_create(device->context, &call->stream)) &&
        (!call->workspace_bytes ||
         device_ok(device, kd->allocate(device->context, call->workspace_bytes, &call->workspace))))
        return &both->handle;
    free_backend(&both->handle);
    return NULL;
}
