#include "ops/describe.h"
#include "reduce/args.h"

static KD_WORDS(ops, "sum", "prod", "min", "max", "amax", "mean", "norm1", "norm2", "sumsq", "logsumexp");
static KD_WORDS(nan_policies, "propagate", "skip");

#define ARGS kd_reduce_args
#define WORK kd_reduce_work

static void reduced(const void *args, kd_tensor *result) {
    uint32_t axes = ((const ARGS *)args)->axes;
    for (int axis = 0; axis < result->rank; axis++)
        if (axes ? axes & KD_AXIS(axis) : axis == result->rank - 1)
            result->shape[axis] = 1;
}

static const kd_field fields[] = {
    [KD_REDUCE_X] = KD_TENSOR(x, KD_FLOAT_TYPES, KD_INPUT),
    [KD_REDUCE_Y] = KD_TENSOR(y, KD_FLOAT_TYPES, KD_OUTPUT, .shape = reduced),
    [KD_REDUCE_INDICES] =
        KD_TENSOR(indices, KD_TYPE(KD_I64), KD_OUTPUT | KD_OPTIONAL, .key = KD_KEY_INDICES, .shape = reduced),
    KD_WORD(op, ops, .key = KD_KEY_OP, KD_TO(op)),
    KD_AXES,
    KD_WORD(nan, nan_policies, .key = KD_KEY_NAN, KD_TO(nan)),
    KD_ALPHA_AND_BETA,
};

static const kd_key keys[] = {
    KD_DESCRIBE_FLOAT_ROW_KEYS,
    [KD_KEY_OP] = {"op", ops},
    [KD_KEY_NAN] = {"nan", nan_policies},
    [KD_KEY_INDICES] = {"indices", kd_flag_words},
};

KD_DESCRIBE_OP(reduce, fields, keys);
