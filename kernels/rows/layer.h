/* What the ops that work along a tensor's last axis hand to their kernels, beside a kd_space whose cols is
 * that axis and whose inner is 1. */
#ifndef KD_ROWS_LAYER_H
#define KD_ROWS_LAYER_H

#include "rows/space.h"

/* norm has kind and q, elementwise op, q and b, and rope pairs. */
enum { KD_KEY_FLAVOUR = KD_ROW_KEYS, KD_KEY_Q, KD_KEY_B };

enum { KD_CODE_BLOCK = 32 };

/* The same place in every op's space. The scale of the code at offset i is q_scale[i / 32]. */
enum { KD_LAYER_X, KD_LAYER_Y, KD_LAYER_OTHER, KD_LAYER_Q };
KD_LAST_OPERAND(KD_LAYER_Q);

typedef struct kd_vector {
    kd_view view;
    int64_t stride;
} kd_vector;

#endif
