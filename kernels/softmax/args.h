/* softmax and softmax_backward, as their kernels receive them. */
#ifndef KD_SOFTMAX_ARGS_H
#define KD_SOFTMAX_ARGS_H

#include "rows/plan.h"

/* softmax_backward has algo and dy, whose value is its dtype. */
enum {
    KD_KEY_ALGO = KD_ROW_KEYS,
    KD_KEY_MASK,
    KD_KEY_MASKED_ROWS,
    KD_KEY_SLOPES,
    KD_KEY_SINKS,
    KD_KEY_DY = KD_KEY_MASK
};

enum { KD_SOFTMAX_X, KD_SOFTMAX_Y, KD_SOFTMAX_MASK, KD_SOFTMAX_SLOPES, KD_SOFTMAX_SINKS };
KD_LAST_OPERAND(KD_SOFTMAX_SINKS);

typedef struct kd_softmax_work {
    kd_space space;
    kd_blend blend;
    float scale;
    int32_t algo, masked_rows;
} kd_softmax_work;

enum { KD_SOFTMAX_BACKWARD_Y, KD_SOFTMAX_BACKWARD_DX, KD_SOFTMAX_BACKWARD_DY };
KD_LAST_OPERAND(KD_SOFTMAX_BACKWARD_DY);

typedef struct kd_softmax_backward_work {
    kd_space space;
    kd_blend blend;
    int32_t algo;
} kd_softmax_backward_work;

/* The GPU kernels, in the columns that rows/plan.h explains. */
#define KD_SOFTMAX_VARIANTS(X)                                                                               \
    X(resident_8, KD_RESIDENT, 8, 64, "holds a row of up to 4096 in registers; the quickest for a few rows") \
    X(resident_32, KD_RESIDENT, 32, 64, "holds a row of up to 16384 in registers")                           \
    X(resident_40, KD_RESIDENT, 40, 80, "holds a row of up to 10240; for lengths just above a power of two") \
    X(resident_48, KD_RESIDENT, 48, 96, "holds a row of up to 12288; for lengths halfway to a power of two") \
    X(resident_64, KD_RESIDENT, 64, 128, "holds a row of up to 32768 in registers")                          \
    X(cluster_32, KD_CLUSTER, 32, 64, "holds a row of up to 262144 in the registers of a cluster")           \
    X(cluster_40, KD_CLUSTER, 40, 80, "holds a row of up to 163840; for lengths just above a power of two")  \
    KD_SOFTMAX_SWEEPS(X)
#define KD_SOFTMAX_SWEEPS(X)                                                                          \
    X(stream, KD_STREAM, 16, 80, "reads rows of any length twice, and splits them when they are few") \
    X(strided, KD_STRIDED, 8, 80, "takes any axes and strides, and splits rows when they are few")

/* The chunks that `staged` is built for, as X(name, values of a row, whether it loops). */
#define KD_SOFTMAX_STAGED_DEPTHS(X) \
    X(4, 4, false) X(8, 8, false) X(16, 16, false) X(24, 24, false) X(32, 32, false)

#define KD_SOFTMAX_BACKWARD_VARIANTS(X)                                                               \
    X(stream, KD_STREAM, 16, 80, "reads rows of any length twice, and splits them when they are few") \
    X(strided, KD_STRIDED, 4, 80, "takes any axes and strides, and splits rows when they are few")

KD_ROW_CALL(kd_softmax_call, kd_softmax_work);
KD_ROW_CALL(kd_softmax_backward_call, kd_softmax_backward_work);

#endif
