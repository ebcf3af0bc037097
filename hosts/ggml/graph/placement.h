/* Tells the operator whether a model runs whole on our devices, and which ops stay on the CPU if not. */
#ifndef KD_GGML_PLACEMENT_H
#define KD_GGML_PLACEMENT_H

#include "device.h"

/* Looks at the whole graph of which ggml's scheduler gave `split` to the device. Names each op once. */
void report_placement(const gg_device *device, const struct ggml_cgraph *split);

#endif
