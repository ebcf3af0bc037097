/* norm, as its kernels receive it. */
#ifndef KD_NORM_ARGS_H
#define KD_NORM_ARGS_H

#include "rows/layer.h"

#include <kerndial/layer_ops.h>

/* The weight is KD_LAYER_OTHER. */
typedef struct kd_norm_work {
    kd_space space;
    kd_vector bias;
    KD_GLOBAL float *q_scale;
    float eps;
    int32_t kind;
} kd_norm_work;

#endif
