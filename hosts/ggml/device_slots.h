/* A kerndial device as a ggml device. */
#ifndef KD_GGML_DEVICE_SLOTS_H
#define KD_GGML_DEVICE_SLOTS_H

#include "device.h"

void device_init(gg_device *device, ggml_backend_reg_t registry, int index, const kd_device_info *info);

#endif
