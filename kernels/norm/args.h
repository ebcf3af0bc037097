/* norm, as its kernels receive it. */
#ifndef KD_NORM_ARGS_H
#define KD_NORM_ARGS_H

#include "rows/layer.h"
#include "rows/plan.h"

#include <kerndial/layer_ops.h>

/* The weight is KD_LAYER_OTHER. */
typedef struct kd_norm_work {
    kd_space space;
    kd_vector bias;
    KD_GLOBAL float *q_scale;
    float eps;
    int32_t kind;
} kd_norm_work;

/* The GPU kernels, in the columns that rows/plan.h explains. */
#define KD_NORM_VARIANTS(X)                                                     \
    X(resident_8, KD_RESIDENT, 8, 64, "holds a row of up to 4096 in registers") \
    X(resident_16, KD_RESIDENT, 16, 128, "holds a row of up to 8192 in registers")

KD_ROW_CALL(kd_norm_call, kd_norm_work);

#endif
