/* The GPU kernels of reduce, in the columns that common/plan.h explains. */
#ifndef KD_REDUCE_VARIANTS_H
#define KD_REDUCE_VARIANTS_H

#include "reduce/args.h"
#include "rows/plan.h"

#define KD_REDUCE_VARIANTS(X)                                                                        \
    X(stream, KD_STREAM, 32, 64, "reads rows 16 bytes at a time, and splits them when they are few") \
    X(columns, KD_COLUMNS, 64, 128, "reduces an outer axis, four neighbouring results a thread")     \
    X(strided, KD_STRIDED, 16, 64, "takes any axes and strides, and splits rows when they are few")

KD_PLANNED(kd_reduce_call, kd_reduce_work);

#endif
