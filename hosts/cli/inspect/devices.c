/* kerndial devices */
#include "cli.h"
#include "inspect/remedies.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_CARDS = 64 }; /* of one vendor: a bit for each */

/* The list leaves out a GPU that cannot be used; the attempt to open it says why. */
static void say_why_absent(const char *vendor, const char *prefix, uint64_t listed) {
    kd_status status = KD_OK;
    for (int ordinal = 0; ordinal < MOST_CARDS && (status == KD_OK || status == KD_UNSUPPORTED); ordinal++) {
        if (listed >> ordinal & 1)
            continue;
        char id[32];
        snprintf(id, sizeof id, "%s:%d", prefix, ordinal);
        kd_context_options options = {.size = sizeof options, .device = id};
        kd_context *context = NULL;
        status = api->context_create(&options, &context);
        bool is_past_last_card = status == KD_NO_DEVICE && ordinal > 0;
        if (status != KD_OK && !is_past_last_card) {
            warn(listed ? "an unused %s device: %s" : "no %s device: %s", vendor, api->last_error());
            print_remedies(api->last_error());
        }
        api->context_destroy(context);
    }
}

static int list_devices(const command_line *line) {
    (void)line;
    uint64_t listed[KD_DEVICE_ABSENT + 1] = {0};
    kd_device_info device = {.size = sizeof device};
    kd_status status;
    for (int index = 0; (status = api->device_info(index, &device)) == KD_OK; index++) {
        listed[device.kind] |= (uint64_t)1 << (unsigned)device.ordinal % MOST_CARDS;
        printf("%-11s %-8s %s, %d %s, %.1f GiB", device.id, device.arch, device.name, device.compute_units,
               device.kind == KD_DEVICE_CPU ? "threads" : "compute units",
               (double)device.memory_bytes / (1 << 30));
        if (device.integrated)
            printf(", integrated");
        if (device.simulated)
            printf(", simulated");
        else if (*device.runtime)
            printf(", through %s", device.runtime);
        putchar('\n');
    }
    if (status != KD_END)
        return checked(status);

    const char *chosen = getenv("KERNDIAL_DEVICES");
    if (chosen && *chosen)
        return 0;
    say_why_absent("HIP", "hip", listed[KD_DEVICE_HIP]);
    say_why_absent("CUDA", "cuda", listed[KD_DEVICE_CUDA]);
    return 0;
}

const command devices_command = {
    .name = "devices",
    .summary = "list the devices, and say why a GPU is missing",
    .help = "Lists the usable devices, best first: id, architecture, description and runtime library.\n"
            "Of a GPU that is missing, it says why and what to do. KERNDIAL_DEVICES, a comma list,\n"
            "replaces the search.\n",
    .run = list_devices,
};
