/* kerndial devices */
#include "cli.h"

#include <stdio.h>
#include <stdlib.h>

/* The list leaves out a GPU that cannot be used; the attempt to open one says why. */
static void say_why_absent(const char *vendor, const char *first_device) {
    kd_context_options options = {.size = sizeof options, .device = first_device};
    kd_context *context = NULL;
    if (api->context_create(&options, &context) != KD_OK)
        warn("no %s device: %s", vendor, api->last_error());
    api->context_destroy(context);
}

static int list_devices(const command_line *line) {
    (void)line;
    bool found[KD_DEVICE_ABSENT + 1] = {false};
    kd_device_info device = {.size = sizeof device};
    kd_status status;
    for (int index = 0; (status = api->device_info(index, &device)) == KD_OK; index++) {
        found[device.kind] = true;
        printf("%-11s %-8s %s, %d %s, %.1f GiB", device.id, device.arch, device.name, device.compute_units,
               device.kind == KD_DEVICE_CPU ? "threads" : "compute units",
               (double)device.memory_bytes / (1 << 30));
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
    if (!found[KD_DEVICE_HIP])
        say_why_absent("HIP", "hip:0");
    if (!found[KD_DEVICE_CUDA])
        say_why_absent("CUDA", "cuda:0");
    return 0;
}

const command devices_command = {
    .name = "devices",
    .summary = "list the devices, and say why a GPU is missing",
    .help = "Lists the usable devices, best first: id, architecture, description and runtime library.\n"
            "Where there is no HIP or no CUDA device, it says why. KERNDIAL_DEVICES, a comma list,\n"
            "replaces the search.\n",
    .run = list_devices,
};
