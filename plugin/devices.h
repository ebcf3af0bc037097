/* Finds devices by id, across the drivers. */
#ifndef KD_DEVICES_H
#define KD_DEVICES_H

#include "drivers/driver.h"

/* The usable devices, best first; KD_END after the last. */
kd_status kd_device_describe(int index, kd_device_info *info);

/* Opens options->device, or else the best one, with a warning if that is the CPU where a GPU is expected. */
kd_status kd_device_open(const kd_context_options *options, kd_device **device);

#endif
