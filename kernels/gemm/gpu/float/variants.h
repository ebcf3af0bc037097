/* The GPU kernels of gemm_float. */
#ifndef KD_GEMM_GPU_FLOAT_VARIANTS_H
#define KD_GEMM_GPU_FLOAT_VARIANTS_H

#include "arch/convert.h"
#include "gemm/args.h"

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

typedef struct kd_float_matrices {
    kd_matrix a, b, c;
} kd_float_matrices;

/* A tile's extent where `left` rows or columns remain. */
KD_INLINE int kd_within(int64_t left, int tile) {
    return (int)(left < tile ? left : tile);
}

KD_INLINE void kd_skip_elements(kd_matrix *matrix, int64_t count) {
    matrix->view.data += count * matrix->view.element_bytes;
}

/* One batch's matrices, from row m of a and row n of b on. */
KD_INLINE kd_float_matrices kd_float_matrices_at(const kd_gemm_work *work, uint64_t batch, int64_t m,
                                                 int64_t n) {
    kd_float_matrices at = {work->operand[KD_GEMM_A], work->operand[KD_GEMM_B], work->operand[KD_GEMM_C]};
    int64_t a = m * at.a.row, b = n * at.b.row, c = m * at.c.row + n * at.c.col;
    for (int d = 0; d < work->batch_rank; d++) {
        const kd_batch_dim *dim = &work->batch_dim[d];
        uint64_t outer = d + 1 < work->batch_rank ? batch / (uint64_t)dim->size : 0;
        int64_t index = (int64_t)(batch - outer * (uint64_t)dim->size);
        a += index * dim->stride[KD_GEMM_A];
        b += index * dim->stride[KD_GEMM_B];
        c += index * dim->stride[KD_GEMM_C];
        batch = outer;
    }
    kd_skip_elements(&at.a, a);
    kd_skip_elements(&at.b, b);
    kd_skip_elements(&at.c, c);
    return at;
}

#endif
