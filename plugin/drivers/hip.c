/* AMD cards through libamdhip64 5, 6 or 7, and the simulator, which stands in for that library. */
#include "drivers/gpu.h"
#include "paths.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What the unsuffixed hipGetDeviceProperties fills: HIP 6 and 7 keep the struct of HIP 5 for that symbol. */
typedef struct hip_properties {
    char name[256];
    size_t memory_bytes;
    char unused_1[72];
    int compute_units;
    int cache_bytes;
    char unused_2[52];
    char arch[256];
    char unused_3[140];
} hip_properties;
_Static_assert(sizeof(hip_properties) == 792 && offsetof(hip_properties, compute_units) == 336 &&
                   offsetof(hip_properties, arch) == 396,
               "hipDeviceProp_t of HIP 5");

enum { HIP_MEMCPY_DEFAULT = 4, HIP_5_5 = 50500000 };

#define HIP_CALLS(X)                                                                                 \
    X(const char *, error_text, hipGetErrorString, (int error))                                      \
    X(int, take_last_error, hipGetLastError, (void))                                                 \
    X(int, properties, hipGetDeviceProperties, (hip_properties * properties, int device))            \
    X(int, get_device, hipGetDevice, (int *device))                                                  \
    X(int, set_device, hipSetDevice, (int device))                                                   \
    X(int, launch, hipModuleLaunchKernel,                                                            \
      (void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,          \
       unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **params,       \
       void **extra))                                                                                \
    X(int, copy, hipMemcpyAsync, (void *to, const void *from, size_t bytes, int kind, void *stream)) \
    X(int, fill, hipMemsetAsync, (void *to, int byte, size_t bytes, void *stream))                   \
    X(int, event_create, hipEventCreate, (void **event))                                             \
    X(int, instantiate, hipGraphInstantiate,                                                         \
      (void **graph, void *recording, void **bad_node, char *log, size_t log_bytes))

/* Only for a real runtime, which may be too old for graphs. */
#define HIP_CAPTURE_CALLS(X)                              \
    X(int, version, hipRuntimeGetVersion, (int *version)) \
    X(int, is_capturing, hipStreamIsCapturing, (void *stream, int *capturing))

typedef struct hip_device {
    kd_gpu gpu;
#define X(result, field, name, parameters) KD_GPU_FUNCTION(result, field, parameters);
    HIP_CALLS(X)
    HIP_CAPTURE_CALLS(X)
#undef X
} hip_device;

#define SHARED_SYMBOL(field, hip, cuda, parameters) {#hip, offsetof(hip_device, gpu.field)},
#define OWN_SYMBOL(result, field, name, parameters) {#name, offsetof(hip_device, field)},
static const kd_gpu_symbol symbols[] = {KD_GPU_CALLS(SHARED_SYMBOL) HIP_CALLS(OWN_SYMBOL){0}};
static const kd_gpu_symbol capture_symbols[] = {HIP_CAPTURE_CALLS(OWN_SYMBOL){0}};

#define HIP(gpu) ((const hip_device *)(gpu))
#define CALL(function, ...) KD_GPU_CALL(gpu, HIP(gpu)->function, __VA_ARGS__)

static const char *error_text(const kd_gpu *gpu, int error) {
    return HIP(gpu)->error_text.call(error);
}

/* A failure also sticks in hipGetLastError, where the host would take it for its own. After a kernel's fault,
 * HIP 7 answers every call with one error, which may be as plain as "invalid argument". */
static bool clear_error(const kd_gpu *gpu) {
    HIP(gpu)->take_last_error.call();
    bool found_card = gpu->device.target; /* without one, that call fails too */
    return !found_card || !HIP(gpu)->take_last_error.call();
}

static kd_status enter(const kd_gpu *gpu, intptr_t *previous) {
    int current;
    KD_TRY(CALL(get_device, &current));
    *previous = current;
    return current == gpu->device.info.ordinal ? KD_OK : CALL(set_device, gpu->device.info.ordinal);
}

static kd_status leave(const kd_gpu *gpu, intptr_t previous) {
    if (previous == gpu->device.info.ordinal || CALL(set_device, (int)previous) == KD_OK)
        return KD_OK;
    return CALL(set_device, (int)previous); /* the work is done and cannot be taken back, so try once more */
}

static kd_status launch(const kd_gpu *gpu, void *function, const kd_grid *grid, const void *args,
                        kd_stream stream) {
    if (gpu->cannot_capture && stream) {
        int capturing;
        KD_TRY(CALL(is_capturing, stream, &capturing));
        if (capturing)
            return kd_gpu_refuse_capture(gpu);
    }
    void *params[] = {(void *)args};
    return CALL(launch, function, grid->x, grid->y, grid->z, grid->threads, 1, 1, 0, stream, params, NULL);
}

static kd_status copy(const kd_gpu *gpu, void *to, const void *from, uint64_t bytes, kd_stream stream) {
    return CALL(copy, to, from, bytes, HIP_MEMCPY_DEFAULT, stream);
}

static kd_status fill(const kd_gpu *gpu, void *to, uint8_t byte, uint64_t bytes, kd_stream stream) {
    return CALL(fill, to, byte, bytes, stream);
}

static kd_status event_create(const kd_gpu *gpu, void **event) {
    return CALL(event_create, event);
}

static kd_status instantiate(const kd_gpu *gpu, void *recording, void **graph) {
    return CALL(instantiate, graph, recording, NULL, NULL, 0);
}

static const kd_gpu_vendor vendor = {.name = "HIP",
                                     .module_suffixes = {".co"},
                                     .error_text = error_text,
                                     .clear_error = clear_error,
                                     .enter = enter,
                                     .leave = leave,
                                     .launch = launch,
                                     .copy = copy,
                                     .fill = fill,
                                     .event_create = event_create,
                                     .instantiate = instantiate};

static kd_status open_runtime(kd_gpu *gpu) {
    const char *named = getenv("KERNDIAL_HIP_LIBRARY");
    if (named && *named) {
        kd_status status = kd_gpu_open_runtime(gpu, (const char *[]){named, NULL}, symbols);
        return status == KD_OK ? KD_OK : kd_fail(status, "KERNDIAL_HIP_LIBRARY: %s", kd_last_error());
    }
    const char *rocm = getenv("ROCM_PATH");
    char installed[PATH_MAX];
    snprintf(installed, sizeof installed, "%s/lib/libamdhip64.so", rocm && *rocm ? rocm : "/opt/rocm");
    const char *paths[] = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
                           "libamdhip64.so",   installed,          NULL};
    return kd_gpu_open_runtime(gpu, paths, symbols);
}

static kd_status read_properties(kd_gpu *gpu, hip_properties *properties) {
    *properties = (hip_properties){0};
    KD_TRY(CALL(properties, properties, gpu->device.info.ordinal));
    properties->arch[sizeof properties->arch - 1] = '\0';
    properties->arch[strcspn(properties->arch, ":")] = '\0'; /* as in gfx906:sramecc+:xnack- */
    return KD_OK;
}

static kd_status check_capture(kd_gpu *gpu) {
    int version;
    KD_TRY(kd_gpu_bind(gpu, capture_symbols));
    KD_TRY(CALL(version, &version));
    if (version < HIP_5_5)
        gpu->cannot_capture = "before HIP 5.5, they may be refused, or be missing from each replay";
    return KD_OK;
}

static kd_status adopt(kd_gpu *gpu, const hip_properties *properties) {
    kd_device_info *info = &gpu->device.info;
    snprintf(info->name, sizeof info->name, "%.127s", properties->name[0] ? properties->name : "AMD GPU");
    info->memory_bytes = properties->memory_bytes;
    info->cache_bytes = properties->cache_bytes;
    info->compute_units = properties->compute_units;
    info->simulated = dlsym(gpu->library, "kdsim_get_api") != NULL;
    dlerror();
    if (!info->simulated)
        KD_TRY(check_capture(gpu));
    return kd_gpu_set_target(gpu, KD_DEVICE_HIP, properties->arch);
}

static kd_status find_card(kd_gpu *gpu, const char *which, bool attach) {
    (void)attach;
    gpu->vendor = &vendor;
    snprintf(gpu->device.info.id, sizeof gpu->device.info.id, "hip:%s", which);
    KD_TRY(open_runtime(gpu));
    KD_TRY(kd_gpu_choose(gpu, which));
    hip_properties properties;
    KD_TRY(read_properties(gpu, &properties));
    return adopt(gpu, &properties);
}

static kd_status find_simulated(kd_gpu *gpu, const char *arch, bool attach) {
    (void)attach;
    gpu->vendor = &vendor;
    kd_device_info *info = &gpu->device.info;
    snprintf(info->id, sizeof info->id, "sim:%s", arch);
    const kd_target *target = kd_target_find(arch);
    if (!target || target->kind != KD_DEVICE_HIP)
        return kd_fail(KD_UNKNOWN_NAME, "'%s' is not a supported AMD architecture", arch);
    char path[PATH_MAX];
    if (!kd_path_beside_plugin("libkerndial-sim.so", path, sizeof path))
        return kd_fail(KD_NO_DEVICE, "the plugin's folder, which holds the simulator, is unknown");
    if (kd_gpu_open_runtime(gpu, (const char *[]){path, NULL}, symbols) != KD_OK)
        return kd_fail(KD_NO_DEVICE, "the simulator is part of a build tree with tests: %s", kd_last_error());

    int count;
    KD_TRY(kd_gpu_count(gpu, &count));
    for (info->ordinal = 0; info->ordinal < count; info->ordinal++) {
        hip_properties properties;
        KD_TRY(read_properties(gpu, &properties));
        if (!strcmp(properties.arch, arch))
            return adopt(gpu, &properties);
    }
    return kd_fail(KD_NO_DEVICE, "the simulator has no such device; see KERNDIAL_SIM_DEVICES");
}

KD_GPU_DRIVER(kd_hip_driver, hip_device, find_card, NULL);
KD_GPU_DRIVER(kd_sim_driver, hip_device, find_simulated, NULL);
