/* The GPU kernels of quantize, in the columns that common/plan.h explains. */
#ifndef KD_QUANTIZE_VARIANTS_H
#define KD_QUANTIZE_VARIANTS_H

#include "quantize/args.h"
#include "rows/plan.h"

#define KD_QUANTIZE_VARIANTS(X)                                                                 \
    X(resident_8, KD_RESIDENT, 8, 64,                                                           \
      "holds up to 4096 values of a scale in registers; the quickest for blocks")               \
    X(resident_32, KD_RESIDENT, 32, 64, "holds up to 16384 values of a scale in registers")     \
    X(stream, KD_STREAM, 16, 80, "takes any length, and reads twice unless the scale is given") \
    X(strided, KD_STRIDED, 4, 80, "takes any strides, and splits rows when they are few")

KD_PLANNED(kd_quantize_call, kd_quantize_work);

#endif
