/* The GPU kernels of gemm_float. */
#ifndef KD_GEMM_GPU_FLOAT_VARIANTS_H
#define KD_GEMM_GPU_FLOAT_VARIANTS_H

#include "gemm/args.h"

/* The dot kernels: X(rows, columns, smallest team), where a team of threads computes such a block of c. */
#define KD_DOT_BLOCKS(X) X(1, 4, 64) X(4, 4, 8) X(4, 8, 64)

/* clang-format off */
/* Their entries: X(name, b's dtype, whether a is f16 too, ...). Otherwise a has any type. */
#define KD_DOT_TYPES(X, ...)             \
    X(f32, KD_F32, false, __VA_ARGS__)   \
    X(f16, KD_F16, false, __VA_ARGS__)   \
    X(bf16, KD_BF16, false, __VA_ARGS__) \
    X(f16_f16, KD_F16, true, __VA_ARGS__)

/* The entries of the tensor-core kernels: X(name, a's dtype, b's dtype, ...). */
#define KD_FLOAT_MMA_TYPES(X, ...)            \
    X(f32_f16, KD_F32, KD_F16, __VA_ARGS__)   \
    X(f32_bf16, KD_F32, KD_BF16, __VA_ARGS__) \
    X(f16_f16, KD_F16, KD_F16, __VA_ARGS__)   \
    X(bf16_bf16, KD_BF16, KD_BF16, __VA_ARGS__)
/* clang-format on */

enum {
    KD_DOT_VECTOR = 8, /* along K, per thread and step */
    KD_DOT_MOST_THREADS = 256,
    KD_FLOAT_TILE_M = 64,
    KD_FLOAT_TILE_N = 128,
    KD_FLOAT_TILE_THREADS = 256
};

enum {
    KD_FLOAT_MMA_K = 64,
    KD_FLOAT_MMA_THREADS = 128,
    KD_FLOAT_MMA_DECODE_M = 16,
    KD_FLOAT_MMA_DECODE_N = 32,
    /* Two stages, whose rows are padded by 16 bytes. */
    KD_FLOAT_MMA_STAGE_BYTES =
        KD_FLOAT_TILE_M * (4 * KD_FLOAT_MMA_K + 16) + KD_FLOAT_TILE_N * (2 * KD_FLOAT_MMA_K + 16),
    KD_FLOAT_MMA_SHARED_BYTES = 2 * KD_FLOAT_MMA_STAGE_BYTES
};

/* The grid has tiles along n as x, along m as y, and batches as z. A larger problem takes several. The low
 * bits of x count along m too, so that workgroups which read the same rows of b run together. */
typedef struct kd_float_grid_args {
    int64_t first_n, first_m, first_batch;
    int32_t m_bits;
    int32_t team_log2, teams; /* of a dot kernel's workgroup */
    int32_t aligned;          /* the layout of a and b */
    kd_gemm_work work;
} kd_float_grid_args;

#endif
