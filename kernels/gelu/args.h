/* gelu and gelu_backward, as their kernels receive them. */
#ifndef KD_GELU_ARGS_H
#define KD_GELU_ARGS_H

#include "rows/space.h"

/* gelu_backward has dy, whose value is its dtype, in place of gate. */
enum { KD_KEY_FORM = KD_ROW_KEYS, KD_KEY_GATE };

/* Both directions multiply a function of x by a factor: the optional gate, or dy. */
enum { KD_GELU_X, KD_GELU_OUT, KD_GELU_FACTOR };

typedef struct kd_gelu_work {
    kd_space space; /* cols is one dimension and inner is 1; dense tensors arrive as a single row */
    kd_blend blend;
    int32_t form;
} kd_gelu_work;

#endif
