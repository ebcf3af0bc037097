/* The variants of the GEMM on mma.sync. */
#ifndef KD_GEMM_GPU_SM80_VARIANTS_H
#define KD_GEMM_GPU_SM80_VARIANTS_H

#include "gemm/gpu/grid_args.h"

/* X(name, summary, tile m, tile n, tile k, stages, warps along m, n and k) */
#define KD_MMA_VARIANTS(X)                                                                        \
    X(mma_decode, "tensor cores, 16 x 32 tiles whose warps share out K", 16, 32, 512, 3, 1, 1, 8) \
    X(mma_64x64, "tensor cores, 64 x 64 tiles", 64, 64, 128, 4, 2, 4, 1)                          \
    X(mma_128x128, "tensor cores, 128 x 128 tiles", 128, 128, 64, 4, 4, 2, 1)

enum { KD_MMA_THREADS = 256 };

/* Both paddings spread a column over all banks. Two buffers of block scales follow the stages. */
#define KD_MMA_SCALE_PITCH(m, n, k) ((m) + (n) + 32 * KD_GEMM_BLOCK / (k))
#define KD_MMA_SHARED_BYTES(m, n, k, stages) \
    (((m) + (n)) * ((k) + 16) * (stages) + 2 * 4 * KD_MMA_SCALE_PITCH(m, n, k) * (k) / KD_GEMM_BLOCK)

#endif
