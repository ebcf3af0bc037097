#include "hip/cards.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// No real card is in this PCI domain, so a host takes none for a simulated one.
enum { PCI_DOMAIN = 0xffff };

static const sim_target *devices[SIM_MAX_DEVICES];
static int device_count;
static _Thread_local int current_device;

static const sim_target *target_named(const char *name, size_t length) {
    for (size_t i = 0; i < SIM_TARGETS; i++)
        if (strlen(sim_targets[i].name) == length && strncmp(sim_targets[i].name, name, length) == 0)
            return &sim_targets[i];
    return NULL;
}

hipError_t sim_find_devices(void) {
    if (device_count)
        return hipSuccess;
    const char *list = getenv("KERNDIAL_SIM_DEVICES");
    int count = 0;
    for (; !list && count < SIM_TARGETS; count++)
        devices[count] = &sim_targets[count];
    for (const char *name = list; name && *name; count++) {
        const size_t length = strcspn(name, ",");
        if (count == SIM_MAX_DEVICES)
            return sim_report(hipErrorNoDevice, "KERNDIAL_SIM_DEVICES names more than %d devices",
                              SIM_MAX_DEVICES);
        devices[count] = target_named(name, length);
        if (!devices[count])
            return sim_report(hipErrorNoDevice, "KERNDIAL_SIM_DEVICES names \"%.*s\", which is not simulated",
                              (int)length, name);
        name = strchr(name, ',');
        name = name ? name + 1 : NULL;
    }
    SIM_TRY(sim_read_card_settings(count));
    device_count = count;
    return count ? hipSuccess : hipErrorNoDevice;
}

int sim_current_device(void) {
    return current_device;
}

const sim_target *sim_device_target(int device) {
    return device >= 0 && device < device_count ? devices[device] : NULL;
}

static hipError_t give(int *result, int value) {
    if (!result)
        return hipErrorInvalidValue;
    *result = value;
    return hipSuccess;
}

hipError_t hipInit(unsigned flags) {
    SIM_HIP_CALL(flags ? hipErrorInvalidValue : hipSuccess);
}

hipError_t hipRuntimeGetVersion(int *version) {
    SIM_HIP_CALL(give(version, HIP_VERSION));
}

hipError_t hipGetDeviceCount(int *count) {
    give(count, 0);
    SIM_HIP_CALL(give(count, device_count));
}

hipError_t hipGetDevice(int *device) {
    SIM_HIP_CALL(give(device, current_device));
}

hipError_t hipSetDevice(int device) {
    SIM_HIP_CALL(sim_device_target(device) ? give(&current_device, device) : hipErrorInvalidDevice);
}

// HIP counts RDNA's compute units in pairs.
static int multiprocessors(const sim_target *target) {
    return (int)(sim_is_rdna(target) ? target->compute_units / 2 : target->compute_units);
}

static hipError_t describe(hipDeviceProp_t *properties, int device) {
    const sim_target *target = sim_device_target(device);
    if (!target || !properties)
        return target ? hipErrorInvalidValue : hipErrorInvalidDevice;
    *properties = (hipDeviceProp_t){
        .totalGlobalMem = SIM_DEVICE_BYTES,
        .sharedMemPerBlock = target->lds_bytes,
        .maxSharedMemoryPerMultiProcessor = target->lds_bytes,
        .warpSize = (int)target->wave_size,
        .maxThreadsPerBlock = SIM_MAX_BLOCK,
        .maxThreadsDim = {SIM_MAX_BLOCK, SIM_MAX_BLOCK, SIM_MAX_BLOCK},
        .maxGridSize = {INT32_MAX, SIM_MAX_GRID_YZ, SIM_MAX_GRID_YZ},
        .major = (int)target->generation,
        .multiProcessorCount = multiprocessors(target),
        .integrated = target->integrated,
        .pciDomainID = PCI_DOMAIN,
        .pciBusID = device,
    };
    (void)snprintf(properties->name, sizeof properties->name, "Simulated %s", target->name);
    (void)snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s%s", target->name,
                   target->sram_ecc ? ":sramecc+:xnack-" : "");
    return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
    SIM_HIP_CALL(describe(properties, device));
}

static hipError_t write_pci_bus_id(char *text, int bytes, int device) {
    if (!sim_device_target(device))
        return hipErrorInvalidDevice;
    if (!text || bytes <= 0 || snprintf(text, (size_t)bytes, "%04x:%02x:00.0", PCI_DOMAIN, device) >= bytes)
        return hipErrorInvalidValue;
    return hipSuccess;
}

hipError_t hipDeviceGetPCIBusId(char *text, int bytes, int device) {
    SIM_HIP_CALL(write_pci_bus_id(text, bytes, device));
}
