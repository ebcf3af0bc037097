/* The GPU kernels of elementwise, but for generic, in the columns that common/plan.h explains. */
#ifndef KD_ELEMENTWISE_VARIANTS_H
#define KD_ELEMENTWISE_VARIANTS_H

#include "elementwise/args.h"
#include "rows/plan.h"

#define KD_ELEMENTWISE_VARIANTS(X) X(packed_8, KD_MAP, 8, 64, "takes 8 elements a thread, 16 bytes at a time")

KD_PLANNED(kd_elementwise_call, kd_elementwise_work);

#endif
