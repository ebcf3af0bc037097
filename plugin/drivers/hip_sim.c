/* The driver of sim:<arch>: the simulator, which stands in for libamdhip64. */
#include "drivers/hip.h"
#include "paths.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

static kd_status find(kd_gpu *gpu, const char *arch, bool attach) {
    (void)attach;
    gpu->vendor = &kd_hip_vendor;
    kd_device_info *info = &gpu->device.info;
    snprintf(info->id, sizeof info->id, "sim:%s", arch);
    const kd_target *target = kd_target_find(arch);
    if (!target || target->kind != KD_DEVICE_HIP)
        return kd_fail(KD_UNKNOWN_NAME, "'%s' is not a supported AMD architecture", arch);
    char path[PATH_MAX];
    if (!kd_path_beside_plugin("libkerndial-sim.so", path, sizeof path))
        return kd_fail(KD_NO_DEVICE, "the plugin's folder, which holds the simulator, is unknown");

    int count;
    kd_status status = kd_gpu_try_runtime(gpu, path, &count);
    if (status == KD_END)
        return kd_fail(KD_NO_DEVICE, "the simulator is built by `./dev build`, and is not installed: %s",
                       kd_last_error());
    KD_TRY(status);
    for (info->ordinal = 0; info->ordinal < count; info->ordinal++) {
        kd_hip_properties properties;
        KD_TRY(kd_hip_read_properties(gpu, &properties));
        if (!strcmp(properties.arch, target->name))
            return kd_hip_identify(gpu);
    }
    return kd_fail(KD_NO_DEVICE, "the simulator has no such device; see KERNDIAL_SIM_DEVICES");
}

KD_GPU_DRIVER(kd_sim_driver, kd_hip_device, find, NULL);
