/* softmax and softmax_backward, as their kernels receive them. */
#ifndef KD_SOFTMAX_ARGS_H
#define KD_SOFTMAX_ARGS_H

#include "rows/space.h"

/* softmax_backward has algo and dy, whose value is its dtype. */
enum { KD_KEY_ALGO = KD_ROW_KEYS, KD_KEY_MASK, KD_KEY_MASKED_ROWS, KD_KEY_DY = KD_KEY_MASK };

enum { KD_SOFTMAX_X, KD_SOFTMAX_Y, KD_SOFTMAX_MASK };

typedef struct kd_softmax_work {
    kd_space space;
    kd_blend blend;
    float scale;
    int32_t algo, masked_rows;
} kd_softmax_work;

enum { KD_SOFTMAX_BACKWARD_Y, KD_SOFTMAX_BACKWARD_DX, KD_SOFTMAX_BACKWARD_DY };

typedef struct kd_softmax_backward_work {
    kd_space space;
    kd_blend blend;
    int32_t algo;
} kd_softmax_backward_work;

#endif
