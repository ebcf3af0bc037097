/* reduce, as its kernels receive it. */
#ifndef KD_REDUCE_ARGS_H
#define KD_REDUCE_ARGS_H

#include "rows/plan.h"

enum { KD_KEY_OP = KD_ROW_KEYS, KD_KEY_NAN, KD_KEY_INDICES };

enum { KD_REDUCE_X, KD_REDUCE_Y, KD_REDUCE_INDICES };
KD_LAST_OPERAND(KD_REDUCE_INDICES);

typedef struct kd_reduce_work {
    kd_space space; /* with indices, a flat index into cols is the index to report */
    kd_blend blend;
    int32_t op, nan;
} kd_reduce_work;

/* The GPU kernels, in the columns that rows/plan.h explains. */
#define KD_REDUCE_VARIANTS(X)                                                                    \
    X(columns, KD_COLUMNS, 64, 128, "reduces an outer axis, four neighbouring results a thread") \
    KD_REDUCE_SWEEPS(X)
#define KD_REDUCE_SWEEPS(X)                                                                          \
    X(stream, KD_STREAM, 32, 64, "reads rows 16 bytes at a time, and splits them when they are few") \
    X(strided, KD_STRIDED, 16, 64, "takes any axes and strides, and splits rows when they are few")

/* The chunks that `staged` is built for, as X(name, values of a row, whether it loops). */
#define KD_REDUCE_STAGED_DEPTHS(X) X(4, 4, false) X(8, 8, false) X(16, 16, false) X(loop, 16, true)

KD_ROW_CALL(kd_reduce_call, kd_reduce_work);

#endif
