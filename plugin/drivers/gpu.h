/* What the HIP and CUDA drivers share. Their runtimes have the same shape, so one driver serves both, and a
 * kd_gpu_vendor holds the differences. */
#ifndef KD_DRIVERS_GPU_H
#define KD_DRIVERS_GPU_H

#include "drivers/driver.h"
#include "drivers/faults.h"
#include "error.h"

/* X(field, HIP's name, CUDA's name, parameters): the calls with one signature in both. Each returns 0 or an
 * error. */
#define KD_GPU_CALLS(X)                                                                                      \
    X(init, hipInit, cuInit, (unsigned flags))                                                               \
    X(device_count, hipGetDeviceCount, cuDeviceGetCount, (int *count))                                       \
    X(pci_bus_id, hipDeviceGetPCIBusId, cuDeviceGetPCIBusId, (char *text, int bytes, int device))            \
    X(can_access_peer, hipDeviceCanAccessPeer, cuDeviceCanAccessPeer, (int *can, int device, int peer))      \
    X(module_load, hipModuleLoadData, cuModuleLoadData, (void **module, const void *image))                  \
    X(module_unload, hipModuleUnload, cuModuleUnload, (void *module))                                        \
    X(module_function, hipModuleGetFunction, cuModuleGetFunction,                                            \
      (void **function, void *module, const char *name))                                                     \
    X(allocate, hipMalloc, cuMemAlloc_v2, (void **memory, size_t bytes))                                     \
    X(release, hipFree, cuMemFree_v2, (void *memory))                                                        \
    X(host_allocate, hipHostMalloc, cuMemHostAlloc, (void **memory, size_t bytes, unsigned flags))           \
    X(host_release, hipHostFree, cuMemFreeHost, (void *memory))                                              \
    X(host_on_device, hipHostGetDevicePointer, cuMemHostGetDevicePointer_v2,                                 \
      (void **mapped, void *memory, unsigned flags))                                                         \
    X(memory_info, hipMemGetInfo, cuMemGetInfo_v2, (size_t *free, size_t *total))                            \
    X(stream_create, hipStreamCreateWithFlags, cuStreamCreate, (void **stream, unsigned flags))              \
    X(stream_destroy, hipStreamDestroy, cuStreamDestroy_v2, (void *stream))                                  \
    X(stream_synchronize, hipStreamSynchronize, cuStreamSynchronize, (void *stream))                         \
    X(stream_wait, hipStreamWaitEvent, cuStreamWaitEvent, (void *stream, void *event, unsigned flags))       \
    X(event_create, hipEventCreateWithFlags, cuEventCreate, (void **event, unsigned flags))                  \
    X(event_destroy, hipEventDestroy, cuEventDestroy_v2, (void *event))                                      \
    X(event_record, hipEventRecord, cuEventRecord, (void *event, void *stream))                              \
    X(event_synchronize, hipEventSynchronize, cuEventSynchronize, (void *event))                             \
    X(event_elapsed, hipEventElapsedTime, cuEventElapsedTime, (float *milliseconds, void *start, void *end)) \
    X(is_capturing, hipStreamIsCapturing, cuStreamIsCapturing, (void *stream, int *capturing))               \
    X(exchange_capture_mode, hipThreadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode,          \
      (int *mode))                                                                                           \
    X(capture_begin, hipStreamBeginCapture, cuStreamBeginCapture_v2, (void *stream, int mode))               \
    X(capture_end, hipStreamEndCapture, cuStreamEndCapture, (void *stream, void **recording))                \
    X(recording_destroy, hipGraphDestroy, cuGraphDestroy, (void *recording))                                 \
    X(graph_launch, hipGraphLaunch, cuGraphLaunch, (void *graph, void *stream))                              \
    X(graph_destroy, hipGraphExecDestroy, cuGraphExecDestroy, (void *graph))

/* A function of the runtime, with the name that error messages give it. */
#define KD_GPU_FUNCTION(result, field, parameters)                         \
    struct {                                                               \
        result(*call) parameters; /* NOLINT(bugprone-macro-parentheses) */ \
        const char *name;                                                  \
    } field

typedef struct kd_gpu kd_gpu;

typedef struct kd_gpu_symbol {
    const char *name;
    size_t offset; /* of its KD_GPU_FUNCTION in the vendor's device struct */
} kd_gpu_symbol;

typedef struct kd_gpu_vendor {
    const char *name;
    enum kd_device_kind kind;
    const kd_gpu_symbol *symbols;   /* ending in NULL */
    const char *module_suffixes[2]; /* best first; all but the first are optional */
    const char *(*error_text)(const kd_gpu *gpu, int error);
    bool (*clear_error)(const kd_gpu *gpu); /* optional; false if the error is there to stay */
    /* Make the device current, and afterwards whatever was current before. */
    kd_status (*enter)(const kd_gpu *gpu, intptr_t *previous);
    kd_status (*leave)(const kd_gpu *gpu, intptr_t previous);
    void (*detach)(kd_gpu *gpu); /* optional: undoes what opening did, but for the memory */

    /* These run with the device current. */
    kd_status (*prepare)(const kd_gpu *gpu, void *function, const kd_entry *entry); /* optional */
    kd_status (*launch)(const kd_gpu *gpu, void *function, const kd_grid *grid, const void *args,
                        kd_stream stream);
    kd_status (*copy)(const kd_gpu *gpu, void *to, const void *from, uint64_t bytes, kd_stream stream);
    kd_status (*fill)(const kd_gpu *gpu, void *to, uint8_t byte, uint64_t bytes, kd_stream stream);
    kd_status (*enable_peer)(const kd_gpu *gpu, const kd_gpu *peer);
    kd_status (*instantiate)(const kd_gpu *gpu, void *recording, void **graph);
} kd_gpu_vendor;

enum { KD_GPU_MODULES = 128 };

/* Each vendor's device struct opens with this one. */
struct kd_gpu {
    kd_device device;
    const kd_gpu_vendor *vendor;
    void *library;
    int handle;                 /* by which the runtime knows the card */
    const char *cannot_capture; /* why not, or NULL */
#define X(field, hip, cuda, parameters) KD_GPU_FUNCTION(int, field, parameters);
    KD_GPU_CALLS(X)
#undef X
    struct {
        const char *name;
        void *handle;
    } modules[KD_GPU_MODULES];
    int module_count;
    kd_faults faults;
};

/* Turns a runtime's result into a status, and leaves no error pending in the runtime. */
kd_status kd_gpu_check(const kd_gpu *gpu, const char *function, int error);
#define KD_GPU_CALL(gpu, function, ...) kd_gpu_check(gpu, (function).name, (function).call(__VA_ARGS__))

/* For the call that enables peer access, which the host or another group may have made before. */
kd_status kd_gpu_check_peer(const kd_gpu *gpu, const char *function, int error);

/* ---- Opening a runtime: runtime.c ---- */

/* Opens and starts one library, and counts its devices. KD_END: there is no such file. KD_NO_DEVICE: it is
 * broken, or finds no device. */
kd_status kd_gpu_try_runtime(kd_gpu *gpu, const char *path, int *count);

/* Takes the first of `paths` that finds a device, starting with those that the process has loaded, and sets
 * info.ordinal to the number in `which`. The list ends in NULL, and is reordered. Fails as a driver's
 * `describe` does. */
kd_status kd_gpu_find_card(kd_gpu *gpu, const char **paths, const char *which);

/* Completes the device at `handle` for an architecture. KD_UNSUPPORTED if the build has no kernels for it. */
kd_status kd_gpu_set_target(kd_gpu *gpu, const char *arch);

/* Finds the device `which` and fills in a zeroed struct for it. If `attach`, the device is about to be
 * used. */
typedef kd_status kd_gpu_find_fn(kd_gpu *gpu, const char *which, bool attach);

kd_status kd_gpu_open(const kd_driver *driver, size_t bytes, kd_gpu_find_fn *find, const char *which,
                      kd_device **device);
kd_status kd_gpu_describe(size_t bytes, kd_gpu_find_fn *find, const char *which, kd_device_info *info);

/* ---- Using a device: gpu.c ---- */

/* Makes the fault records, which kd_gpu_close frees. */
kd_status kd_gpu_attach(kd_device *device);

kd_status kd_gpu_refuse_capture(const kd_gpu *gpu);

/* clang-format off */
#define KD_GPU_OPERATIONS(X)                                                   \
    X(close) X(load) X(launch) X(fault_record) X(enable_peer)                  \
    X(allocate) X(release) X(memory_free) X(copy) X(fill)                      \
    X(host_allocate) X(host_release) X(event_synchronize)                      \
    X(stream_create) X(stream_destroy) X(stream_synchronize) X(stream_wait)    \
    X(event_create) X(event_destroy) X(event_record) X(event_elapsed)          \
    X(capture_begin) X(capture_end) X(graph_launch) X(graph_destroy)
/* clang-format on */

#define KD_GPU_DECLARE(name) __typeof__(*((kd_driver *)0)->name) kd_gpu_##name;
KD_GPU_OPERATIONS(KD_GPU_DECLARE)

#define KD_GPU_MEMBER(name) .name = kd_gpu_##name,

/* Defines a kd_driver whose devices are of `type`, and are found by `find`. */
#define KD_GPU_DRIVER(driver, type, find, tile_map_or_null)                              \
    static kd_status driver##_describe(const char *which, kd_device_info *info) {        \
        return kd_gpu_describe(sizeof(type), find, which, info);                         \
    }                                                                                    \
    static kd_status driver##_open(const char *which, int threads, kd_device **device) { \
        (void)threads;                                                                   \
        return kd_gpu_open(&(driver), sizeof(type), find, which, device);                \
    }                                                                                    \
    const kd_driver driver = {.describe = driver##_describe,                             \
                              .open = driver##_open,                                     \
                              .tma_descriptor = (tile_map_or_null),                      \
                              KD_GPU_OPERATIONS(KD_GPU_MEMBER)}

#endif
