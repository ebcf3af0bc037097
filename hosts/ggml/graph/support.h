/* Which nodes ggml's scheduler should give to a device. */
#ifndef KD_GGML_SUPPORT_H
#define KD_GGML_SUPPORT_H

#include "device.h"

/* False for views, empty nodes and those that this run of the graph leaves out. */
bool node_computes(const struct ggml_tensor *node);

/* From shapes alone, wherever the tensors lie. */
bool plugin_computes(const gg_device *device, const struct ggml_tensor *node);

/* For an open device. The node need not have memory. */
bool device_supports(const gg_device *device, const struct ggml_tensor *node);

#endif
