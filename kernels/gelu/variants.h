/* The GPU kernels of gelu and gelu_backward, in the columns that common/plan.h explains. */
#ifndef KD_GELU_VARIANTS_H
#define KD_GELU_VARIANTS_H

#include "gelu/args.h"
#include "rows/plan.h"

#define KD_GELU_VARIANTS(X)                                                                           \
    X(packed_16, KD_MAP, 16, 80,                                                                      \
      "takes 16 elements a thread, and loads a second input along with the first")                    \
    X(packed_32, KD_MAP, 32, 80, "takes 32 elements a thread; the quickest for one input of 16 bits") \
    X(strided, KD_STRIDED, 4, 64, "takes any strides")

/* The two directions share their kernels: this is added to the form for the backward one. */
enum { KD_GELU_SLOPE = 4 };

KD_PLANNED(kd_gelu_call, kd_gelu_work);

#endif
