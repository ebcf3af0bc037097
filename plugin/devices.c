#include "devices.h"

#include "error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CARDS = 256 };

static const struct {
    const char *prefix;
    const kd_driver *driver;
    bool numbered; /* and so found by counting from 0, without being asked for */
} gpu_kinds[] = {
    {"hip:", &kd_hip_driver, true}, {"cuda:", &kd_cuda_driver, true}, {"sim:", &kd_sim_driver, false}};

static bool is_ordinal(const char *text) {
    size_t digits = strspn(text, "0123456789");
    return digits >= 1 && digits <= 4 && !text[digits];
}

static kd_status parse_id(const char *id, const kd_driver **driver, const char **which) {
    *driver = &kd_cpu_driver;
    *which = "";
    if (!strcmp(id, "cpu"))
        return KD_OK;
    for (int i = 0; i < KD_COUNT(gpu_kinds); i++) {
        size_t length = strlen(gpu_kinds[i].prefix);
        if (!strncmp(id, gpu_kinds[i].prefix, length) &&
            (!gpu_kinds[i].numbered || is_ordinal(id + length))) {
            *driver = gpu_kinds[i].driver;
            *which = id + length;
            return KD_OK;
        }
    }
    return kd_fail(KD_UNKNOWN_NAME, "unknown device '%s'; a device is cpu, hip:N, cuda:N or sim:ARCH", id);
}

static kd_status describe_from_list(const char *list, int index, kd_device_info *info) {
    static const char separators[] = ", \t";
    list += strspn(list, separators);
    for (; index > 0 && *list; index--) {
        list += strcspn(list, separators);
        list += strspn(list, separators);
    }
    if (!*list)
        return kd_fail(KD_END, "KERNDIAL_DEVICES names no more devices");

    char id[64];
    snprintf(id, sizeof id, "%.*s", (int)strcspn(list, separators), list);
    const kd_driver *driver;
    const char *which;
    kd_status status = parse_id(id, &driver, &which);
    if (status == KD_OK)
        status = driver->describe(which, info);
    return status == KD_OK ? KD_OK : kd_fail(status, "KERNDIAL_DEVICES: %s", kd_last_error());
}

/* Most machines lack one vendor's cards, so that is no news unless the user named its runtime. */
static int32_t level_of_miss(const kd_driver *driver, kd_status status) {
    const char *named = driver == &kd_hip_driver ? getenv("KERNDIAL_HIP_LIBRARY") : NULL;
    return status == KD_NO_DEVICE && !(named && *named) ? KD_LOG_INFO : KD_LOG_WARNING;
}

/* `options`, if given, has a log that is told why each GPU was passed over. */
static kd_status describe(int index, kd_device_info *info, const kd_context_options *options) {
    const char *list = getenv("KERNDIAL_DEVICES");
    if (list && *list)
        return describe_from_list(list, index, info);

    for (int i = 0; i < KD_COUNT(gpu_kinds); i++) {
        for (int ordinal = 0; gpu_kinds[i].numbered && ordinal < MOST_CARDS; ordinal++) {
            char which[16];
            snprintf(which, sizeof which, "%d", ordinal);
            kd_status status = gpu_kinds[i].driver->describe(which, info);
            if (status == KD_OK && index-- == 0)
                return KD_OK;
            if (status != KD_OK && options && options->log)
                options->log(options->log_user, level_of_miss(gpu_kinds[i].driver, status), kd_last_error());
            if (status == KD_NO_DEVICE)
                break;
            if (status != KD_OK && status != KD_UNSUPPORTED)
                return status; /* falling back to the CPU would hide a broken card */
        }
    }
    return index == 0 ? kd_cpu_driver.describe("", info) : kd_fail(KD_END, "there are no more devices");
}

kd_status kd_device_describe(int index, kd_device_info *info) {
    return describe(index, info, NULL);
}

kd_status kd_device_open(const kd_context_options *options, kd_device **device) {
    kd_device_info best = {.size = sizeof best};
    if (!options->device) {
        kd_status status = describe(0, &best, options);
        KD_TRY(status == KD_END ? KD_NO_DEVICE : status);
    }
    const kd_driver *driver;
    const char *which;
    KD_TRY(parse_id(options->device ? options->device : best.id, &driver, &which));
    return driver->open(which, options->threads, device);
}
