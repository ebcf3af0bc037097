/* NVIDIA cards through libcuda, the driver API of CUDA 12.1 or later. The types restate those of cuda.h. */
#include "drivers/gpu.h"

#include <stdio.h>

enum {
    ATTRIBUTE_MULTIPROCESSORS = 16,
    ATTRIBUTE_INTEGRATED = 18,
    ATTRIBUTE_L2_BYTES = 38,
    ATTRIBUTE_MAJOR = 75,
    ATTRIBUTE_MINOR = 76
};
enum { FUNCTION_MAX_DYNAMIC_SHARED_BYTES = 8, FUNCTION_NON_PORTABLE_CLUSTER_SIZE_ALLOWED = 14 };
enum { LAUNCH_CLUSTER_DIMENSION = 4, LAUNCH_PROGRAMMATIC_STREAM_SERIALIZATION = 6 };
enum {
    MAP_UINT8 = 0,
    MAP_NO_INTERLEAVE = 0,
    MAP_SWIZZLE_128B = 3,
    MAP_L2_PROMOTION_128B = 2,
    MAP_FILL_ZERO = 0
};

typedef struct launch_attribute {
    int id;
    _Alignas(8) unsigned value[16];
} launch_attribute;

typedef struct launch_config {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    launch_attribute *attributes;
    unsigned attribute_count;
} launch_config;

#define CUDA_CALLS(X)                                                                                        \
    X(error_text, cuGetErrorString, (int error, const char **text))                                          \
    X(device_get, cuDeviceGet, (int *device, int ordinal))                                                   \
    X(device_name, cuDeviceGetName, (char *name, int bytes, int device))                                     \
    X(device_memory, cuDeviceTotalMem_v2, (size_t *bytes, int device))                                       \
    X(device_attribute, cuDeviceGetAttribute, (int *value, int attribute, int device))                       \
    X(context_retain, cuDevicePrimaryCtxRetain, (void **context, int device))                                \
    X(context_release, cuDevicePrimaryCtxRelease_v2, (int device))                                           \
    X(context_current, cuCtxGetCurrent, (void **context))                                                    \
    X(context_push, cuCtxPushCurrent_v2, (void *context))                                                    \
    X(context_pop, cuCtxPopCurrent_v2, (void **context))                                                     \
    X(function_set, cuFuncSetAttribute, (void *function, int attribute, int value))                          \
    X(launch, cuLaunchKernelEx, (const launch_config *config, void *function, void **params, void **extra))  \
    X(copy, cuMemcpyAsync, (void *to, const void *from, size_t bytes, void *stream))                         \
    X(fill, cuMemsetD8Async, (void *to, unsigned char byte, size_t bytes, void *stream))                     \
    X(enable_peer, cuCtxEnablePeerAccess, (void *peer_context, unsigned flags))                              \
    X(instantiate, cuGraphInstantiateWithFlags, (void **graph, void *recording, unsigned long long flags))   \
    X(encode_map, cuTensorMapEncodeTiled,                                                                    \
      (void *map, int type, uint32_t rank, const void *data, const uint64_t *sizes, const uint64_t *strides, \
       const uint32_t *box, const uint32_t *steps, int interleave, int swizzle, int promotion, int fill))

typedef struct cuda_device {
    kd_gpu gpu;
    void *context; /* the primary one, which a host on the CUDA runtime uses too */
#define X(field, name, parameters) KD_GPU_FUNCTION(int, field, parameters);
    CUDA_CALLS(X)
#undef X
} cuda_device;

#define SHARED_SYMBOL(field, hip, cuda, parameters) {#cuda, offsetof(cuda_device, gpu.field)},
#define OWN_SYMBOL(field, name, parameters) {#name, offsetof(cuda_device, field)},
static const kd_gpu_symbol symbols[] = {KD_GPU_CALLS(SHARED_SYMBOL) CUDA_CALLS(OWN_SYMBOL){0}};

#define CUDA(gpu) ((const cuda_device *)(gpu))
#define CALL(function, ...) KD_GPU_CALL(gpu, CUDA(gpu)->function, __VA_ARGS__)

static const char *error_text(const kd_gpu *gpu, int error) {
    const char *text = NULL;
    return !CUDA(gpu)->error_text.call(error, &text) && text ? text : "which has no description";
}

static kd_status enter(const kd_gpu *gpu, intptr_t *pushed) {
    void *current;
    KD_TRY(CALL(context_current, &current));
    *pushed = current != CUDA(gpu)->context;
    return *pushed ? CALL(context_push, CUDA(gpu)->context) : KD_OK;
}

static kd_status leave(const kd_gpu *gpu, intptr_t pushed) {
    void *ours;
    return pushed ? CALL(context_pop, &ours) : KD_OK;
}

static void detach(kd_gpu *gpu) {
    if (CUDA(gpu)->context)
        CALL(context_release, gpu->handle);
}

static kd_status prepare(const kd_gpu *gpu, void *function, const kd_entry *entry) {
    if (entry->large_clusters)
        KD_TRY(CALL(function_set, function, FUNCTION_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1));
    if (!entry->shared_bytes)
        return KD_OK;
    const uint32_t bytes = entry->shared_bytes == KD_ANY_SHARED_BYTES ? kd_shared_limit(gpu->device.features)
                                                                      : entry->shared_bytes;
    return CALL(function_set, function, FUNCTION_MAX_DYNAMIC_SHARED_BYTES, (int)bytes);
}

static kd_status launch(const kd_gpu *gpu, void *function, const kd_grid *grid, const void *args,
                        kd_stream stream) {
    launch_attribute attributes[2];
    launch_config config = {
        {grid->x, grid->y, grid->z}, {grid->threads, 1, 1}, grid->shared_bytes, stream, attributes};
    if (grid->cluster > 1)
        attributes[config.attribute_count++] =
            (launch_attribute){LAUNCH_CLUSTER_DIMENSION, {grid->cluster, 1, 1}};
    if (grid->pdl && gpu->device.features & KD_ON_SM90)
        attributes[config.attribute_count++] =
            (launch_attribute){LAUNCH_PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
    void *params[] = {(void *)args};
    return CALL(launch, &config, function, params, NULL);
}

static kd_status copy(const kd_gpu *gpu, void *to, const void *from, uint64_t bytes, kd_stream stream) {
    return CALL(copy, to, from, bytes, stream);
}

static kd_status fill(const kd_gpu *gpu, void *to, uint8_t byte, uint64_t bytes, kd_stream stream) {
    return CALL(fill, to, byte, bytes, stream);
}

static kd_status enable_peer(const kd_gpu *gpu, const kd_gpu *peer) {
    int error = CUDA(gpu)->enable_peer.call(CUDA(peer)->context, 0);
    return kd_gpu_check_peer(gpu, CUDA(gpu)->enable_peer.name, error);
}

static kd_status instantiate(const kd_gpu *gpu, void *recording, void **graph) {
    return CALL(instantiate, graph, recording, 0);
}

static kd_status tma_descriptor(kd_device *device, const kd_tma_source *source, void *map) {
    const kd_gpu *gpu = (const kd_gpu *)device;
    const uint64_t *outer = source->outer_lengths, *apart = source->outer_strides;
    const uint64_t sizes[] = {source->row_bytes, source->rows, outer[0], outer[1], outer[2]};
    const uint64_t strides[] = {source->row_stride, apart[0], apart[1], apart[2]};
    const uint32_t box[] = {128, source->box_rows, 1, 1, 1}, steps[] = {1, 1, 1, 1, 1};
    intptr_t pushed;
    KD_TRY(enter(gpu, &pushed));
    kd_status status =
        CALL(encode_map, map, MAP_UINT8, 2 + source->outer_axes, source->data, sizes, strides, box, steps,
             MAP_NO_INTERLEAVE, MAP_SWIZZLE_128B, MAP_L2_PROMOTION_128B, MAP_FILL_ZERO);
    KD_TRY(leave(gpu, pushed));
    return status;
}

static const kd_gpu_vendor vendor = {.name = "CUDA",
                                     .kind = KD_DEVICE_CUDA,
                                     .symbols = symbols,
                                     .module_suffixes = {".cubin", ".ptx"},
                                     .error_text = error_text,
                                     .enter = enter,
                                     .leave = leave,
                                     .detach = detach,
                                     .prepare = prepare,
                                     .launch = launch,
                                     .copy = copy,
                                     .fill = fill,
                                     .enable_peer = enable_peer,
                                     .instantiate = instantiate};

static kd_status find(kd_gpu *gpu, const char *which, bool attach) {
    cuda_device *cuda = (cuda_device *)gpu;
    kd_device_info *info = &gpu->device.info;
    gpu->vendor = &vendor;
    snprintf(info->id, sizeof info->id, "cuda:%s", which);
    KD_TRY(kd_gpu_find_card(gpu, (const char *[]){"libcuda.so.1", NULL}, which));
    KD_TRY(CALL(device_get, &gpu->handle, info->ordinal));

    int cache_bytes, major, minor;
    KD_TRY(CALL(device_name, info->name, sizeof info->name, gpu->handle));
    KD_TRY(CALL(device_memory, &info->memory_bytes, gpu->handle));
    KD_TRY(CALL(device_attribute, &info->compute_units, ATTRIBUTE_MULTIPROCESSORS, gpu->handle));
    KD_TRY(CALL(device_attribute, &info->integrated, ATTRIBUTE_INTEGRATED, gpu->handle));
    KD_TRY(CALL(device_attribute, &cache_bytes, ATTRIBUTE_L2_BYTES, gpu->handle));
    KD_TRY(CALL(device_attribute, &major, ATTRIBUTE_MAJOR, gpu->handle));
    KD_TRY(CALL(device_attribute, &minor, ATTRIBUTE_MINOR, gpu->handle));
    info->cache_bytes = cache_bytes;
    char arch[32];
    snprintf(arch, sizeof arch, "sm_%d%d", major, minor);
    /* Aliases let configs and --arch name today's cards. Tomorrow's run sm_80's PTX all the same. */
    bool is_later = major >= 8 && !kd_target_find(arch);
    KD_TRY(kd_gpu_set_target(gpu, is_later ? "sm_80" : arch));
    return attach ? CALL(context_retain, &cuda->context, gpu->handle) : KD_OK;
}

KD_GPU_DRIVER(kd_cuda_driver, cuda_device, find, tma_descriptor);
