#include "drivers/gpu_machine.h"

#include "drivers/machine_files.h"
#include "error.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { PCI_CLASS_DISPLAY = 0x03, PCI_CLASS_ACCELERATOR = 0x12 };

static const struct vendor {
    int pci_id;
    const char *driver, *group;
    const char *nodes[2];   /* the runtime must open a match of each */
    const char *filters[4]; /* the variables that hide cards, ending in NULL */
} vendors[] = {
    [KD_DEVICE_HIP] = {0x1002,
                       "amdgpu",
                       "render",
                       {"/dev/kfd", "/dev/dri/renderD*"},
                       {"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"}},
    [KD_DEVICE_CUDA] = {
        0x10de, "nvidia", "video", {"/dev/nvidiactl", "/dev/nvidia[0-9]*"}, {"CUDA_VISIBLE_DEVICES"}}};

static glob_t matches_of(const char *root, const char *pattern) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s", root, pattern);
    glob_t matches = {0};
    glob(path, 0, NULL, &matches);
    return matches;
}

bool kd_machine_has_card(const char *root, enum kd_device_kind kind) {
    glob_t devices = matches_of(root, "/sys/bus/pci/devices/*");
    bool found = false;
    for (size_t i = 0; i < devices.gl_pathc && !found; i++) {
        if (kd_read_number(devices.gl_pathv[i], "vendor", "") != vendors[kind].pci_id)
            continue;
        int64_t class = kd_read_number(devices.gl_pathv[i], "class", "") >> 16;
        found = class == PCI_CLASS_DISPLAY || class == PCI_CLASS_ACCELERATOR;
    }
    globfree(&devices);
    return found;
}

static bool blame_node(const char *root, const struct vendor *vendor, const char *pattern) {
    glob_t nodes = matches_of(root, pattern);
    bool may_open = false;
    for (size_t i = 0; i < nodes.gl_pathc; i++)
        may_open |= faccessat(AT_FDCWD, nodes.gl_pathv[i], R_OK | W_OK, AT_EACCESS) == 0;
    if (!nodes.gl_pathc)
        kd_set_error("%s is missing (load the %s driver, or pass the card to this container); %s", pattern,
                     vendor->driver, kd_last_error());
    else if (!may_open)
        kd_set_error("this user may not open %s (join its group, usually %s, and log in again); %s", pattern,
                     vendor->group, kd_last_error());
    globfree(&nodes);
    return !may_open;
}

void kd_machine_explain_no_card(const char *root, enum kd_device_kind kind) {
    const struct vendor *vendor = &vendors[kind];
    for (const char *const *filter = vendor->filters; *filter; filter++) {
        const char *value = getenv(*filter);
        if (value)
            kd_set_error("%s is '%s'; %s", *filter, value, kd_last_error());
    }
    for (int i = 0; i < KD_COUNT(vendor->nodes); i++)
        if (blame_node(root, vendor, vendor->nodes[i]))
            return;
}
