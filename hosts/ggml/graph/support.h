/* Which nodes ggml's scheduler should give to a device. */
#ifndef KD_GGML_SUPPORT_H
#define KD_GGML_SUPPORT_H

#include "device.h"

/* For an open device. The node need not have memory. */
bool device_supports(const gg_device *device, const struct ggml_tensor *node);

#endif
