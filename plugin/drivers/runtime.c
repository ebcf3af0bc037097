/* Opens a vendor's runtime and finds a device in it. */
#include "drivers/gpu.h"
#include "drivers/gpu_machine.h"

#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A GPU runtime has threads and exit handlers of its own, and does not survive being unloaded. */
enum { OPEN_FLAGS = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE };

static kd_status load(kd_gpu *gpu, const char *path) {
    if (gpu->library)
        dlclose(gpu->library);
    gpu->library = dlopen(path, OPEN_FLAGS);
    snprintf(gpu->device.info.runtime, sizeof gpu->device.info.runtime, "%s", path);
    if (gpu->library)
        return KD_OK;
    /* Of a bare name that it found, the loader gives the full path, or names the missing dependency. */
    const char *error = dlerror();
    bool is_absent = strchr(path, '/') ? access(path, F_OK) != 0 : !strncmp(error, path, strlen(path));
    return kd_fail(is_absent ? KD_END : KD_NO_DEVICE, "cannot load %s (%s)", path, error);
}

static kd_status bind(kd_gpu *gpu) {
    for (const kd_gpu_symbol *symbol = gpu->vendor->symbols; symbol->name; symbol++) {
        const void *function[] = {dlsym(gpu->library, symbol->name), symbol->name};
        if (!function[0])
            return kd_fail(KD_NO_DEVICE, "%s is not a %s runtime, or too old a one: %s",
                           gpu->device.info.runtime, gpu->vendor->name, dlerror());
        memcpy((char *)gpu + symbol->offset, function, sizeof function);
    }
    return KD_OK;
}

kd_status kd_gpu_try_runtime(kd_gpu *gpu, const char *path, int *count) {
    KD_TRY(load(gpu, path));
    KD_TRY(bind(gpu));
    /* The runtimes differ in which call fails, and how, on a machine without a card. */
    kd_status status = KD_GPU_CALL(gpu, gpu->init, 0);
    if (status == KD_OK)
        status = KD_GPU_CALL(gpu, gpu->device_count, count);
    if (status == KD_OK && *count > 0)
        return KD_OK;
    return kd_fail(KD_NO_DEVICE, "%s finds no device (%s)", path,
                   status == KD_OK ? "it counts 0" : kd_last_error());
}

static bool is_loaded(const char *path) {
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (library)
        dlclose(library);
    dlerror(); /* leaves nothing for the host to find */
    return library;
}

/* The host's streams and memory belong to the copy that it loaded, so such paths go first. */
static void put_loaded_first(const char **paths) {
    for (int at = 0, loaded = 0; paths[at]; at++) {
        const char *path = paths[at];
        if (!is_loaded(path))
            continue;
        memmove((void *)(paths + loaded + 1), (void *)(paths + loaded), (at - loaded) * sizeof *paths);
        paths[loaded++] = path;
    }
}

static kd_status search(kd_gpu *gpu, const char **paths, int *count) {
    char failures[KD_ERROR_BYTES] = "";
    const void *previous = NULL;
    put_loaded_first(paths);
    for (const char **path = paths; *path; path++) {
        kd_status status = kd_gpu_try_runtime(gpu, *path, count);
        if (status == KD_OK)
            return KD_OK;
        if (status == KD_END || (gpu->library && gpu->library == previous)) /* it has several names */
            continue;
        previous = gpu->library;
        if (*failures)
            kd_set_error("%s; %s", failures, kd_last_error());
        snprintf(failures, sizeof failures, "%s", kd_last_error());
    }
    if (*failures)
        return kd_fail(KD_NO_DEVICE, "%s", failures);
    kd_set_error("no %s runtime is installed as %s", gpu->vendor->name, *paths);
    while (*++paths)
        kd_set_error("%s, %s", kd_last_error(), *paths);
    return KD_END;
}

kd_status kd_gpu_find_card(kd_gpu *gpu, const char **paths, const char *which) {
    int count = 0, ordinal = (int)strtol(which, NULL, 10);
    kd_status status = search(gpu, paths, &count);
    if (status == KD_NO_DEVICE)
        kd_machine_explain_no_card("", gpu->vendor->kind);
    if ((status == KD_END || status == KD_NO_DEVICE) && kd_machine_has_card("", gpu->vendor->kind))
        return kd_fail(KD_NO_DEVICE, "this machine has a card, but %s", kd_last_error());
    KD_TRY(status);
    if (ordinal >= count)
        return kd_fail(KD_END, "%s finds only %d device%s", gpu->device.info.runtime, count,
                       count == 1 ? "" : "s");
    gpu->device.info.ordinal = ordinal;
    return KD_OK;
}

/* CUDA writes the hexadecimal digits in upper case, and HIP in lower. */
static kd_status read_pci_bus_id(kd_gpu *gpu) {
    char *id = gpu->device.info.pci_bus_id;
    KD_TRY(KD_GPU_CALL(gpu, gpu->pci_bus_id, id, sizeof gpu->device.info.pci_bus_id - 1, gpu->handle));
    for (; *id; id++)
        *id = (char)tolower((unsigned char)*id);
    return KD_OK;
}

kd_status kd_gpu_set_target(kd_gpu *gpu, const char *arch) {
    kd_device *device = &gpu->device;
    const kd_target *target = kd_target_find(arch);
    if (!target || target->kind != gpu->vendor->kind) {
        kd_set_error("%s is a %s, which is not supported; the targets are", device->info.name, arch);
        for (int i = 0; i < kd_target_count; i++)
            if (kd_targets[i].kind == gpu->vendor->kind)
                kd_set_error("%s %s", kd_last_error(), kd_targets[i].name);
        return KD_UNSUPPORTED;
    }
    if (!kd_target_is_built(target))
        return kd_fail(KD_UNSUPPORTED, "this build has no kernels for %s; see KD_GPU_TARGETS", target->name);
    device->target = target;
    device->features = target->features;
    device->info.size = sizeof device->info;
    device->info.kind = target->kind;
    device->info.workspace_bytes = KD_WORKSPACE_BYTES;
    snprintf(device->info.arch, sizeof device->info.arch, "%s", target->name);
    return read_pci_bus_id(gpu);
}

static kd_status make(size_t bytes, kd_gpu_find_fn *find, const char *which, bool attach, kd_gpu **result) {
    kd_gpu *gpu = calloc(1, bytes);
    if (!gpu)
        return kd_fail(KD_OUT_OF_MEMORY, "out of memory for a device");
    kd_status status = find(gpu, which, attach);
    if (status == KD_OK && attach)
        status = kd_gpu_attach(&gpu->device);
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
