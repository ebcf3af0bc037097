/* The GPU kernels of norm, but for generic, in the columns that common/plan.h explains. */
#ifndef KD_NORM_VARIANTS_H
#define KD_NORM_VARIANTS_H

#include "norm/args.h"
#include "rows/plan.h"

#define KD_NORM_VARIANTS(X)                                                     \
    X(resident_8, KD_RESIDENT, 8, 64, "holds a row of up to 4096 in registers") \
    X(resident_16, KD_RESIDENT, 16, 128, "holds a row of up to 8192 in registers")

KD_PLANNED(kd_norm_call, kd_norm_work);

#endif
