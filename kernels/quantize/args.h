/* quantize, as its kernels receive it. */
#ifndef KD_QUANTIZE_ARGS_H
#define KD_QUANTIZE_ARGS_H

#include "rows/space.h"

enum { KD_KEY_PER = KD_ROW_KEYS, KD_KEY_GIVEN, KD_KEY_ZERO };

enum { KD_QUANTIZE_X, KD_QUANTIZE_Q, KD_QUANTIZE_SCALE, KD_QUANTIZE_ZERO };

typedef struct kd_quantize_work {
    kd_space space; /* cols is what shares a scale: a row, a block of 32 or the whole tensor */
    int32_t given;
} kd_quantize_work;

#endif
