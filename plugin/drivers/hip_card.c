/* The driver of AMD cards, which finds the machine's libamdhip64. */
#include "drivers/hip.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static const char *const names[] = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
                                    "libamdhip64.so"};

/* The owner's ROCm comes before the loader's path. Its packages need not register with ldconfig, where a
 * distribution's older HIP would shadow them. */
static kd_status find_installed(kd_gpu *gpu, const char *which) {
    const char *const roots[] = {getenv("ROCM_PATH"), "/opt/rocm"};
    char installed[KD_COUNT(roots)][KD_COUNT(names)][PATH_MAX];
    const char *paths[(KD_COUNT(roots) + 1) * KD_COUNT(names) + 1] = {0}, **next = paths;
    for (int root = 0; root < KD_COUNT(roots); root++) {
        for (int name = 0; roots[root] && *roots[root] && name < KD_COUNT(names); name++) {
            snprintf(installed[root][name], PATH_MAX, "%s/lib/%s", roots[root], names[name]);
            *next++ = installed[root][name];
        }
    }
    for (int name = 0; name < KD_COUNT(names); name++)
        *next++ = names[name];
    return kd_gpu_find_card(gpu, paths, which);
}

static kd_status find_named(kd_gpu *gpu, const char *path, const char *which) {
    kd_status status = kd_gpu_find_card(gpu, (const char *[]){path, NULL}, which);
    if (status == KD_OK)
        return KD_OK;
    return kd_fail(gpu->library ? status : KD_NO_DEVICE, "KERNDIAL_HIP_LIBRARY: %s", kd_last_error());
}

static kd_status find(kd_gpu *gpu, const char *which, bool attach) {
    (void)attach;
    gpu->vendor = &kd_hip_vendor;
    snprintf(gpu->device.info.id, sizeof gpu->device.info.id, "hip:%s", which);
    const char *named = getenv("KERNDIAL_HIP_LIBRARY");
    KD_TRY(named && *named ? find_named(gpu, named, which) : find_installed(gpu, which));
    return kd_hip_identify(gpu);
}

KD_GPU_DRIVER(kd_hip_driver, kd_hip_device, find, NULL);
