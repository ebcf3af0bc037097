/* The GPU kernels of gather and scatter, but for generic, in the columns that common/plan.h explains. */
#ifndef KD_INDEXED_VARIANTS_H
#define KD_INDEXED_VARIANTS_H

#include "indexed/args.h"
#include "rows/plan.h"

#define KD_INDEXED_VARIANTS(X) X(packed_8, KD_MAP, 8, 64, "takes 8 elements a thread, 16 bytes at a time")

KD_PLANNED(kd_indexed_call, kd_indexed_work);

#endif
