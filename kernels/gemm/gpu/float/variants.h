/* The GPU kernels of gemm_float. */
#ifndef KD_GEMM_GPU_FLOAT_VARIANTS_H
#define KD_GEMM_GPU_FLOAT_VARIANTS_H

#include "gemm/float.h"

/* X(threads that share a square of c, threads of a workgroup, summary) */
#define KD_DOT_VARIANTS(X)                                             \
    X(8, 64, "for few rows of a and a short K, as in decode's scores") \
    X(32, 64, "for few rows of a and a K of some hundreds")            \
    X(256, 256, "for few rows of a and a long K, as in decode's sum over a long context")

enum {
    KD_DOT_SIDE = 4,   /* of the square of c that a team computes */
    KD_DOT_VECTOR = 8, /* along K, per thread and step */
    KD_FLOAT_TILE_M = 64,
    KD_FLOAT_TILE_N = 128,
    KD_FLOAT_TILE_THREADS = 256
};

/* The grid has tiles along n as x, along m as y, and batches as z. A larger problem takes several. */
typedef struct kd_float_grid_args {
    int64_t first_n, first_m, first_batch;
    kd_gemm_work work;
} kd_float_grid_args;

#endif
