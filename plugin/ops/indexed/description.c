#include "ops/describe.h"
#include "rows/layer.h"

#define ARGS kd_gather_args /* which is kd_scatter_args too */

static void a_row_per_index(const void *args, kd_tensor *y) {
    const kd_tensor *indices = ((const ARGS *)args)->indices;
    if (y->rank >= 2)
        y->shape[y->rank - 2] = indices->rank ? indices->shape[indices->rank - 1] : 1;
}

static const kd_field gather_fields[] = {
    [KD_LAYER_X] = KD_TENSOR(x, KD_FLOAT_TYPES, KD_INPUT),
    [KD_LAYER_Y] = KD_TENSOR(y, KD_FLOAT_TYPES, KD_OUTPUT, .shape = a_row_per_index),
    [KD_LAYER_OTHER] = KD_TENSOR(indices, KD_TYPE(KD_I32) | KD_TYPE(KD_I64), KD_INPUT),
};

static const kd_field scatter_fields[] = {
    [KD_LAYER_X] = KD_TENSOR(x, KD_FLOAT_TYPES, KD_INPUT),
    [KD_LAYER_Y] = KD_TENSOR(y, KD_FLOAT_TYPES, KD_OUTPUT | KD_UPDATED),
    [KD_LAYER_OTHER] = KD_TENSOR(indices, KD_TYPE(KD_I32) | KD_TYPE(KD_I64), KD_INPUT),
};

static const kd_key keys[] = {KD_DESCRIBE_FLOAT_ROW_KEYS};

KD_DESCRIBE_OP(gather, gather_fields, keys);
KD_DESCRIBE_OP(scatter, scatter_fields, keys);
