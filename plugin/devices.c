#include "devices.h"

#include "error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

/* The end of a list is an error to whoever asked for a device. */
static kd_status as_missing(kd_status status) {
    return status == KD_END ? KD_NO_DEVICE : status;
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
        status = as_missing(driver->describe(which, info));
    return status == KD_OK ? KD_OK : kd_fail(status, "KERNDIAL_DEVICES: %s", kd_last_error());
}

/* Adds to `skipped`, if given, why each GPU or installed runtime was passed over. */
static kd_status describe(int index, kd_device_info *info, FILE *skipped) {
    const char *list = getenv("KERNDIAL_DEVICES");
    if (list && *list)
        return describe_from_list(list, index, info);

    for (int i = 0; i < KD_COUNT(gpu_kinds); i++) {
        for (int ordinal = 0; gpu_kinds[i].numbered; ordinal++) {
            char which[16];
            snprintf(which, sizeof which, "%d", ordinal);
            kd_status status = gpu_kinds[i].driver->describe(which, info);
            if (status == KD_OK && index-- == 0)
                return KD_OK;
            if (skipped && (status == KD_NO_DEVICE || status == KD_UNSUPPORTED))
                fprintf(skipped, "%s%s", ftell(skipped) ? ". " : "", kd_last_error());
            if (status == KD_END || status == KD_NO_DEVICE)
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

/* Only ending on the CPU is worth a line on a host's standard error. */
static void tell_choice(const kd_context_options *options, const kd_device_info *chosen,
                        const char *skipped) {
    bool on_cpu = chosen->kind == KD_DEVICE_CPU;
    char *message;
    if (asprintf(&message, "using %s, as no %sGPU is usable: %s", on_cpu ? "the CPU" : chosen->id,
                 on_cpu ? "" : "earlier ", skipped) < 0)
        return;
    if (options->log)
        options->log(options->log_user, on_cpu ? KD_LOG_WARNING : KD_LOG_INFO, message);
    else if (on_cpu)
        fprintf(stderr, "kerndial: %s\n", message);
    free(message);
}

static kd_status choose(const kd_context_options *options, kd_device_info *best) {
    char *skipped = NULL;
    size_t length = 0;
    FILE *text = open_memstream(&skipped, &length);
    if (!text)
        return kd_fail(KD_OUT_OF_MEMORY, "out of memory for a message");
    kd_status status = describe(0, best, text);
    if (fclose(text) == 0 && status == KD_OK && length)
        tell_choice(options, best, skipped);
    free(skipped);
    return as_missing(status);
}

kd_status kd_device_open(const kd_context_options *options, kd_device **device) {
    kd_device_info best = {.size = sizeof best};
    if (!options->device)
        KD_TRY(choose(options, &best));
    const kd_driver *driver;
    const char *which;
    KD_TRY(parse_id(options->device ? options->device : best.id, &driver, &which));
    return as_missing(driver->open(which, options->threads, device));
}
