/* The GPU kernels of softmax and softmax_backward, in the columns that common/plan.h explains. */
#ifndef KD_SOFTMAX_VARIANTS_H
#define KD_SOFTMAX_VARIANTS_H

#include "rows/plan.h"
#include "softmax/args.h"

#define KD_SOFTMAX_VARIANTS(X)                                                                               \
    X(resident_8, KD_RESIDENT, 8, 64, "holds a row of up to 4096 in registers; the quickest for a few rows") \
    X(resident_32, KD_RESIDENT, 32, 64, "holds a row of up to 16384 in registers")                           \
    X(resident_40, KD_RESIDENT, 40, 80, "holds a row of up to 10240; for lengths just above a power of two") \
    X(resident_64, KD_RESIDENT, 64, 128, "holds a row of up to 32768 in registers")                          \
    X(cluster_32, KD_CLUSTER, 32, 64, "holds a row of up to 262144 in the registers of a cluster")           \
    X(cluster_40, KD_CLUSTER, 40, 80, "holds a row of up to 163840; for lengths just above a power of two")  \
    X(stream, KD_STREAM, 16, 80, "reads rows of any length twice, and splits them when they are few")        \
    X(strided, KD_STRIDED, 8, 80, "takes any axes and strides, and splits rows when they are few")

#define KD_SOFTMAX_BACKWARD_VARIANTS(X)                                                               \
    X(stream, KD_STREAM, 16, 80, "reads rows of any length twice, and splits them when they are few") \
    X(strided, KD_STRIDED, 4, 80, "takes any axes and strides, and splits rows when they are few")

KD_PLANNED(kd_softmax_call, kd_softmax_work);
KD_PLANNED(kd_softmax_backward_call, kd_softmax_backward_work);

#endif
