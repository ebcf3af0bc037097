/* Opens a vendor's runtime and finds a device in it. */
#include "drivers/gpu.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A GPU runtime has threads and exit handlers of its own, and does not survive being unloaded. */
enum { OPEN_FLAGS = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE };

static const char *open_first(kd_gpu *gpu, const char *const *paths) {
    /* The host's streams and memory belong to the copy that it loaded. */
    for (const char *const *path = paths; *path; path++) {
        gpu->library = dlopen(*path, OPEN_FLAGS | RTLD_NOLOAD);
        if (gpu->library)
            return *path;
    }
    kd_set_error("no %s runtime could be opened", gpu->vendor->name);
    for (const char *const *path = paths; *path; path++) {
        gpu->library = dlopen(*path, OPEN_FLAGS);
        if (gpu->library)
            return *path;
        kd_set_error("%s; %s", kd_last_error(), dlerror());
    }
    return NULL;
}

kd_status kd_gpu_open_runtime(kd_gpu *gpu, const char *const *paths, const kd_gpu_symbol *symbols) {
    const char *path = open_first(gpu, paths);
    dlerror(); /* leaves none of our attempts for the host to find */
    if (!path)
        return KD_NO_DEVICE;
    snprintf(gpu->device.info.runtime, sizeof gpu->device.info.runtime, "%s", path);
    return kd_gpu_bind(gpu, symbols);
}

kd_status kd_gpu_bind(kd_gpu *gpu, const kd_gpu_symbol *symbols) {
    for (const kd_gpu_symbol *symbol = symbols; symbol->name; symbol++) {
        const void *function[] = {dlsym(gpu->library, symbol->name), symbol->name};
        if (!function[0])
            return kd_fail(KD_NO_DEVICE, "%s is not a %s runtime, or too old a one: %s",
                           gpu->device.info.runtime, gpu->vendor->name, dlerror());
        memcpy((char *)gpu + symbol->offset, function, sizeof function);
    }
    return KD_OK;
}

kd_status kd_gpu_count(kd_gpu *gpu, int *count) {
    *count = 0;
    /* The runtimes differ in which call fails, and how, on a machine without a card. */
    kd_status status = KD_GPU_CALL(gpu, gpu->init, 0);
    if (status == KD_OK)
        status = KD_GPU_CALL(gpu, gpu->device_count, count);
    if (status == KD_OK && *count > 0)
        return KD_OK;
    return kd_fail(KD_NO_DEVICE, "%s finds no device (%s)", gpu->device.info.runtime,
                   status == KD_OK ? "it counts 0" : kd_last_error());
}

kd_status kd_gpu_choose(kd_gpu *gpu, const char *which) {
    int count, ordinal = (int)strtol(which, NULL, 10);
    KD_TRY(kd_gpu_count(gpu, &count));
    if (ordinal >= count)
        return kd_fail(KD_NO_DEVICE, "%s finds only %d device%s", gpu->device.info.runtime, count,
                       count == 1 ? "" : "s");
    gpu->device.info.ordinal = ordinal;
    return KD_OK;
}

kd_status kd_gpu_set_target(kd_gpu *gpu, enum kd_device_kind kind, const char *arch) {
    kd_device *device = &gpu->device;
    device->target = kd_target_find(arch);
    if (!device->target || device->target->kind != kind) {
        kd_set_error("%s is a %s, which is not supported; there are kernels for", device->info.name, arch);
        for (int i = 0; i < kd_target_count; i++)
            if (kd_targets[i].kind == kind)
                kd_set_error("%s %s", kd_last_error(), kd_targets[i].name);
        return KD_UNSUPPORTED;
    }
    device->features = device->target->features;
    device->info.size = sizeof device->info;
    device->info.kind = kind;
    device->info.workspace_bytes = KD_WORKSPACE_BYTES;
    snprintf(device->info.arch, sizeof device->info.arch, "%s", device->target->name);
    return KD_OK;
}

static kd_status make(size_t bytes, kd_gpu_find_fn *find, const char *which, bool attach, kd_gpu **result) {
    kd_gpu *gpu = calloc(1, bytes);
    if (!gpu)
        return kd_fail(KD_OUT_OF_MEMORY, "out of memory for a device");
    kd_status status = find(gpu, which, attach);
    if (status == KD_OK) {
        *result = gpu;
        return KD_OK;
    }
    kd_set_error("%s: %s", gpu->device.info.id, kd_last_error());
    kd_gpu_close(&gpu->device);
    return status;
}

kd_status kd_gpu_open(const kd_driver *driver, size_t bytes, kd_gpu_find_fn *find, const char *which,
                      kd_device **device) {
    kd_gpu *gpu;
    KD_TRY(make(bytes, find, which, true, &gpu));
    gpu->device.driver = driver;
    *device = &gpu->device;
    return KD_OK;
}

kd_status kd_gpu_describe(size_t bytes, kd_gpu_find_fn *find, const char *which, kd_device_info *info) {
    kd_gpu *gpu;
    KD_TRY(make(bytes, find, which, false, &gpu));
    *info = gpu->device.info;
    kd_gpu_close(&gpu->device);
    return KD_OK;
}
