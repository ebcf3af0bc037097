#include "drivers/hip.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

enum { HIP_MEMCPY_DEFAULT = 4, HIP_5_5 = 50500000 };

#define SHARED_SYMBOL(field, hip, cuda, parameters) {#hip, offsetof(kd_hip_device, gpu.field)},
#define OWN_SYMBOL(result, field, name, parameters) {#name, offsetof(kd_hip_device, field)},
static const kd_gpu_symbol symbols[] = {KD_GPU_CALLS(SHARED_SYMBOL) KD_HIP_CALLS(OWN_SYMBOL){0}};

#define HIP(gpu) ((const kd_hip_device *)(gpu))
#define CALL(function, ...) KD_GPU_CALL(gpu, HIP(gpu)->function, __VA_ARGS__)

static const char *error_text(const kd_gpu *gpu, int error) {
    return HIP(gpu)->error_text.call(error);
}

/* A failure also sticks in hipGetLastError, where the host would take it for its own. If HIP 7 survives a
 * kernel's fault, it answers every call with one error, which may be as plain as "invalid argument". */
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
        KD_TRY(KD_GPU_CALL(gpu, gpu->is_capturing, stream, &capturing));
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

static kd_status enable_peer(const kd_gpu *gpu, const kd_gpu *peer) {
    return kd_gpu_check_peer(gpu, HIP(gpu)->enable_peer.name, HIP(gpu)->enable_peer.call(peer->handle, 0));
}

static kd_status instantiate(const kd_gpu *gpu, void *recording, void **graph) {
    return CALL(instantiate, graph, recording, NULL, NULL, 0);
}

const kd_gpu_vendor kd_hip_vendor = {.name = "HIP",
                                     .kind = KD_DEVICE_HIP,
                                     .symbols = symbols,
                                     .module_suffixes = {".co"},
                                     .error_text = error_text,
                                     .clear_error = clear_error,
                                     .enter = enter,
                                     .leave = leave,
                                     .launch = launch,
                                     .copy = copy,
                                     .fill = fill,
                                     .enable_peer = enable_peer,
                                     .instantiate = instantiate};

kd_status kd_hip_read_properties(const kd_gpu *gpu, kd_hip_properties *properties) {
    *properties = (kd_hip_properties){0};
    KD_TRY(CALL(properties, properties, gpu->device.info.ordinal));
    properties->arch[sizeof properties->arch - 1] = '\0';
    properties->arch[strcspn(properties->arch, ":")] = '\0'; /* as in gfx906:sramecc+:xnack- */
    return KD_OK;
}

kd_status kd_hip_identify(kd_gpu *gpu) {
    kd_hip_properties properties;
    int version;
    KD_TRY(kd_hip_read_properties(gpu, &properties));
    KD_TRY(CALL(version, &version));
    kd_device_info *info = &gpu->device.info;
    gpu->handle = info->ordinal;
    snprintf(info->name, sizeof info->name, "%.127s", properties.name[0] ? properties.name : "AMD GPU");
    info->memory_bytes = properties.memory_bytes;
    info->cache_bytes = properties.cache_bytes;
    info->compute_units = properties.compute_units;
    info->integrated = properties.integrated != 0;
    info->simulated = dlsym(gpu->library, "kdsim_get_api") != NULL;
    dlerror();
    if (version < HIP_5_5 && !info->simulated)
        gpu->cannot_capture = "before HIP 5.5, they may be refused, or be missing from each replay";
    return kd_gpu_set_target(gpu, properties.arch);
}
