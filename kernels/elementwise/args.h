/* elementwise, as its kernels receive it. */
#ifndef KD_ELEMENTWISE_ARGS_H
#define KD_ELEMENTWISE_ARGS_H

#include "rows/layer.h"

#include <kerndial/layer_ops.h>

/* a is KD_LAYER_X and b is KD_LAYER_OTHER. Without q, cols is whatever run is innermost in memory. */
typedef struct kd_elementwise_work {
    kd_space space;
    KD_GLOBAL float *q_scale;
    float alpha;
    int32_t op;
} kd_elementwise_work;

#endif
