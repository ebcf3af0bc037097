/* reduce, as its kernels receive it. */
#ifndef KD_REDUCE_ARGS_H
#define KD_REDUCE_ARGS_H

#include "rows/space.h"

enum { KD_KEY_OP = KD_ROW_KEYS, KD_KEY_NAN, KD_KEY_INDICES };

enum { KD_REDUCE_X, KD_REDUCE_Y, KD_REDUCE_INDICES };

typedef struct kd_reduce_work {
    kd_space space; /* with indices, a flat index into cols is the index to report */
    kd_blend blend;
    int32_t op, nan;
} kd_reduce_work;

#endif
