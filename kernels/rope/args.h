/* rope, as its kernels receive it. */
#ifndef KD_ROPE_ARGS_H
#define KD_ROPE_ARGS_H

#include "rows/layer.h"
#include "rows/plan.h"

#include <kerndial/layer_ops.h>

/* The positions are KD_LAYER_OTHER. The space's cols count pairs: those that turn, and then those that are
 * copied, of which the last may be a single element. */
typedef struct kd_rope_work {
    kd_space space;
    kd_vector divisors;
    double ratio; /* of one pair's frequency to that of the pair before */
    double scale;
    double yarn_gain; /* (1 - scale) * yarn_mix */
    double yarn_low, yarn_slope;
    int64_t length; /* of a row, in elements */
    float alpha;
    int32_t pair_count;
    int32_t step, partner; /* pair i is the elements i * step and i * step + partner */
} kd_rope_work;

/* It has one GPU kernel, which gives each pair a thread. */
KD_ROW_CALL(kd_rope_call, kd_rope_work);

#endif
