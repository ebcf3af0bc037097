/* The driver's operations on an open HIP or CUDA device. */
#include "drivers/gpu.h"

#include "drivers/gunzip.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The two runtimes agree on these numbers. */
enum {
    STREAM_NON_BLOCKING = 1,
    CAPTURE_THREAD_LOCAL = 1,
    CAPTURE_RELAXED = 2,
    HOST_PORTABLE = 1,
    HOST_MAPPED = 2,
    EVENT_UNTIMED = 2,
    ERROR_OUT_OF_MEMORY = 2,
    ERROR_PEER_ALREADY_ENABLED = 704
};

/* The errors after which a runtime refuses all further work. Those that HIP has, it numbers as CUDA does. */
static bool is_fatal(int error) {
    switch (error) {
    case 214:         /* uncorrectable memory */
    case 226:         /* a contained fault */
    case 700:         /* an illegal address */
    case 702:         /* a kernel timed out */
    case 710:         /* a kernel's assertion */
    case 714 ... 719: /* other faults in a kernel */
    case 810:         /* ended by the multi-process service */
    case 911: /* a fault in an external device */ return true;
    default: return false;
    }
}

kd_status kd_gpu_check(const kd_gpu *gpu, const char *function, int error) {
    if (!error)
        return KD_OK;
    bool cleared = !gpu->vendor->clear_error || gpu->vendor->clear_error(gpu);
    bool lost = !cleared || is_fatal(error);
    kd_set_error("%s gave error %d, %s%s", function, error, gpu->vendor->error_text(gpu, error),
                 lost ? "; the device is lost" : "");
    return lost ? KD_DEVICE_LOST : error == ERROR_OUT_OF_MEMORY ? KD_OUT_OF_MEMORY : KD_DEVICE_ERROR;
}

kd_status kd_gpu_check_peer(const kd_gpu *gpu, const char *function, int error) {
    kd_status status = kd_gpu_check(gpu, function, error);
    return error == ERROR_PEER_ALREADY_ENABLED ? KD_OK : status;
}

/* Returns the value of `work`, which sees `gpu`, with the device current for that time only. */
#define RETURN_ON_DEVICE(work)                              \
    do {                                                    \
        kd_gpu *gpu = (kd_gpu *)device;                     \
        intptr_t previous;                                  \
        KD_TRY(gpu->vendor->enter(gpu, &previous));         \
        kd_status status = (work);                          \
        kd_status left = gpu->vendor->leave(gpu, previous); \
        return left != KD_OK ? left : status;               \
    } while (0)

#define RETURN_CALL(function, ...) RETURN_ON_DEVICE(KD_GPU_CALL(gpu, gpu->function, __VA_ARGS__))

/* A host may open or close a context while it captures, as PyTorch does at an op's first call. Only a relaxed
 * thread may then allocate or free. */
static kd_status beside_captures(kd_gpu *gpu, kd_status (*work)(kd_gpu *gpu)) {
    int mode = CAPTURE_RELAXED;
    KD_TRY(KD_GPU_CALL(gpu, gpu->exchange_capture_mode, &mode));
    kd_status status = work(gpu);
    kd_status restored = KD_GPU_CALL(gpu, gpu->exchange_capture_mode, &mode);
    return restored != KD_OK ? restored : status;
}

static kd_status map_faults(kd_gpu *gpu) {
    size_t bytes = KD_FAULT_RECORDS * sizeof(kd_index_fault);
    void *memory;
    KD_TRY(KD_GPU_CALL(gpu, gpu->host_allocate, &memory, bytes, HOST_MAPPED));
    gpu->faults.on_host = memset(memory, 0, bytes);
    return KD_GPU_CALL(gpu, gpu->host_on_device, (void **)&gpu->faults.on_device, memory, 0);
}

kd_status kd_gpu_attach(kd_device *device) {
    RETURN_ON_DEVICE(beside_captures(gpu, map_faults));
}

static kd_status release_all(kd_gpu *gpu) {
    for (; gpu->module_count; gpu->module_count--)
        KD_TRY(KD_GPU_CALL(gpu, gpu->module_unload, gpu->modules[gpu->module_count - 1].handle));
    KD_TRY(KD_GPU_CALL(gpu, gpu->host_release, gpu->faults.on_host));
    gpu->faults.on_host = NULL;
    return KD_OK;
}

static kd_status undo_attach(kd_device *device) {
    RETURN_ON_DEVICE(beside_captures(gpu, release_all));
}

void kd_gpu_close(kd_device *device) {
    kd_gpu *gpu = (kd_gpu *)device;
    for (int attempt = 0; attempt < 2 && gpu->faults.on_host; attempt++) /* nobody can be told of a failure */
        undo_attach(device);
    if (gpu->vendor->detach)
        gpu->vendor->detach(gpu);
    if (gpu->library)
        dlclose(gpu->library);
    free(gpu);
}

static kd_status load_image(kd_gpu *gpu, const kd_embedded *image, void **handle) {
    const char *contents;
    KD_TRY(kd_gunzip(image, &contents));
    return KD_GPU_CALL(gpu, gpu->module_load, handle, contents);
}

static kd_status load_module(kd_gpu *gpu, const char *name, void **handle) {
    for (int i = 0; i < gpu->module_count; i++) {
        *handle = gpu->modules[i].handle;
        if (!strcmp(gpu->modules[i].name, name))
            return KD_OK;
    }
    if (gpu->module_count == KD_GPU_MODULES)
        return kd_fail(KD_UNSUPPORTED, "the plugin has more than %d modules", KD_GPU_MODULES);

    kd_status status = kd_fail(KD_UNSUPPORTED, "the build has no such module");
    const char *const *suffixes = gpu->vendor->module_suffixes;
    for (int i = 0; i < KD_COUNT(gpu->vendor->module_suffixes) && suffixes[i] && status != KD_OK; i++) {
        char file[96];
        snprintf(file, sizeof file, "%s%s.gz", name, suffixes[i]);
        const kd_embedded *image = kd_embedded_find(gpu->device.target, file);
        if (image)
            status = load_image(gpu, image, handle);
    }
    KD_TRY(status);
    gpu->modules[gpu->module_count].name = name;
    gpu->modules[gpu->module_count++].handle = *handle;
    return KD_OK;
}

static kd_status load_entry(kd_gpu *gpu, const kd_entry *entry, void **function) {
    void *module = NULL;
    kd_status status = load_module(gpu, entry->module, &module);
    if (status == KD_OK)
        status = KD_GPU_CALL(gpu, gpu->module_function, function, module, entry->symbol);
    if (status == KD_OK && gpu->vendor->prepare)
        status = gpu->vendor->prepare(gpu, *function, entry);
    return status == KD_OK ? KD_OK
                           : kd_fail(status, "%s: cannot load %s from %s: %s", gpu->device.info.id,
                                     entry->symbol, entry->module, kd_last_error());
}

kd_status kd_gpu_load(kd_device *device, const kd_entry *entry, void **function) {
    RETURN_ON_DEVICE(load_entry(gpu, entry, function));
}

kd_status kd_gpu_launch(kd_device *device, void *function, const kd_grid *grid, const void *args,
                        kd_stream stream) {
    RETURN_ON_DEVICE(gpu->vendor->launch(gpu, function, grid, args, stream));
}

/* A call that is only being recorded reports nothing: its caller might take that for a failed capture. */
static kd_status find_record(kd_gpu *gpu, kd_stream stream, kd_index_fault **record) {
    int capturing = 0;
    if (stream)
        KD_TRY(KD_GPU_CALL(gpu, gpu->is_capturing, stream, &capturing));
    int number = capturing ? 0 : kd_faults_record_of(&gpu->faults, stream);
    *record = gpu->faults.on_device + number;
    return capturing ? KD_OK : kd_faults_take(&gpu->faults, number);
}

kd_status kd_gpu_fault_record(kd_device *device, kd_stream stream, kd_index_fault **record) {
    RETURN_ON_DEVICE(find_record(gpu, stream, record));
}

static kd_status enable_peer(kd_gpu *gpu, const kd_gpu *peer) {
    if (gpu->handle == peer->handle)
        return KD_OK;
    int can = 0;
    KD_TRY(KD_GPU_CALL(gpu, gpu->can_access_peer, &can, gpu->handle, peer->handle));
    if (!can)
        return kd_fail(KD_UNSUPPORTED, "%s offers none", gpu->vendor->name);
    return gpu->vendor->enable_peer(gpu, peer);
}

kd_status kd_gpu_enable_peer(kd_device *device, kd_device *peer) {
    RETURN_ON_DEVICE(enable_peer(gpu, (kd_gpu *)peer));
}

kd_status kd_gpu_allocate(kd_device *device, uint64_t bytes, void **memory) {
    RETURN_CALL(allocate, memory, bytes);
}

kd_status kd_gpu_release(kd_device *device, void *memory) {
    RETURN_CALL(release, memory);
}

/* With the first flag alone, HIP's memory is not coherent, and a card may cache what another overwrites. */
kd_status kd_gpu_host_allocate(kd_device *device, uint64_t bytes, void **memory) {
    RETURN_CALL(host_allocate, memory, bytes, HOST_PORTABLE | HOST_MAPPED);
}

kd_status kd_gpu_host_release(kd_device *device, void *memory) {
    RETURN_CALL(host_release, memory);
}

kd_status kd_gpu_memory_free(kd_device *device, uint64_t *bytes) {
    size_t total;
    RETURN_CALL(memory_info, bytes, &total);
}

kd_status kd_gpu_copy(kd_device *device, void *to, const void *from, uint64_t bytes, kd_stream stream) {
    RETURN_ON_DEVICE(gpu->vendor->copy(gpu, to, from, bytes, stream));
}

kd_status kd_gpu_fill(kd_device *device, void *to, uint8_t byte, uint64_t bytes, kd_stream stream) {
    RETURN_ON_DEVICE(gpu->vendor->fill(gpu, to, byte, bytes, stream));
}

static kd_status create_stream(kd_gpu *gpu, kd_stream *stream) {
    KD_TRY(KD_GPU_CALL(gpu, gpu->stream_create, stream, STREAM_NON_BLOCKING));
    kd_faults_add_stream(&gpu->faults, *stream);
    return KD_OK;
}

kd_status kd_gpu_stream_create(kd_device *device, kd_stream *stream) {
    RETURN_ON_DEVICE(create_stream(gpu, stream));
}

kd_status kd_gpu_stream_destroy(kd_device *device, kd_stream stream) {
    kd_faults_remove_stream(&((kd_gpu *)device)->faults, stream); /* before its handle can be reused */
    RETURN_CALL(stream_destroy, stream);
}

static kd_status synchronize(kd_gpu *gpu, kd_stream stream) {
    KD_TRY(KD_GPU_CALL(gpu, gpu->stream_synchronize, stream));
    return kd_faults_take(&gpu->faults, kd_faults_record_of(&gpu->faults, stream));
}

kd_status kd_gpu_stream_synchronize(kd_device *device, kd_stream stream) {
    RETURN_ON_DEVICE(synchronize(gpu, stream));
}

kd_status kd_gpu_stream_wait(kd_device *device, kd_stream stream, kd_event *event) {
    RETURN_CALL(stream_wait, stream, event, 0);
}

kd_status kd_gpu_event_create(kd_device *device, bool timed, kd_event **event) {
    RETURN_CALL(event_create, (void **)event, timed ? 0 : EVENT_UNTIMED);
}

kd_status kd_gpu_event_destroy(kd_device *device, kd_event *event) {
    RETURN_CALL(event_destroy, event);
}

kd_status kd_gpu_event_record(kd_device *device, kd_event *event, kd_stream stream) {
    RETURN_CALL(event_record, event, stream);
}

kd_status kd_gpu_event_synchronize(kd_device *device, kd_event *event) {
    RETURN_CALL(event_synchronize, event);
}

static kd_status elapsed(kd_gpu *gpu, kd_event *start, kd_event *end, double *seconds) {
    float milliseconds;
    KD_TRY(KD_GPU_CALL(gpu, gpu->event_synchronize, end));
    KD_TRY(KD_GPU_CALL(gpu, gpu->event_elapsed, &milliseconds, start, end));
    *seconds = milliseconds / 1e3;
    return KD_OK;
}

kd_status kd_gpu_event_elapsed(kd_device *device, kd_event *start, kd_event *end, double *seconds) {
    if (device->info.simulated)
        return kd_fail(KD_UNSUPPORTED, "%s is simulated, so nothing on it can be timed", device->info.id);
    RETURN_ON_DEVICE(elapsed(gpu, start, end, seconds));
}

kd_status kd_gpu_refuse_capture(const kd_gpu *gpu) {
    return kd_fail(KD_UNSUPPORTED, "%s cannot capture these kernels in a graph: %s", gpu->device.info.runtime,
                   gpu->cannot_capture);
}

kd_status kd_gpu_capture_begin(kd_device *device, kd_stream stream) {
    if (((kd_gpu *)device)->cannot_capture)
        return kd_gpu_refuse_capture((kd_gpu *)device);
    RETURN_CALL(capture_begin, stream, CAPTURE_THREAD_LOCAL);
}

static kd_status finish_capture(kd_gpu *gpu, kd_stream stream, kd_graph **result) {
    void *recording = NULL, *graph = NULL;
    KD_TRY(KD_GPU_CALL(gpu, gpu->capture_end, stream, &recording));
    kd_status status = gpu->vendor->instantiate(gpu, recording, &graph);
    /* The graph needs its recording no more, and is good whatever becomes of that. */
    if (KD_GPU_CALL(gpu, gpu->recording_destroy, recording) != KD_OK)
        KD_GPU_CALL(gpu, gpu->recording_destroy, recording);
    if (status == KD_OK)
        *result = graph;
    return status;
}

kd_status kd_gpu_capture_end(kd_device *device, kd_stream stream, kd_graph **graph) {
    RETURN_ON_DEVICE(finish_capture(gpu, stream, graph));
}

kd_status kd_gpu_graph_launch(kd_device *device, kd_graph *graph, kd_stream stream) {
    RETURN_CALL(graph_launch, graph, stream);
}

kd_status kd_gpu_graph_destroy(kd_device *device, kd_graph *graph) {
    RETURN_CALL(graph_destroy, graph);
}
