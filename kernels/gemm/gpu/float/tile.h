/* What gemm_float's GPU kernels share. */
#ifndef KD_GEMM_GPU_FLOAT_TILE_H
#define KD_GEMM_GPU_FLOAT_TILE_H

#include "gemm/gpu/float/variants.h"
#include "tile/vector.h"

/* For kernels with many accumulators. Waves of 64 are held to the 128 registers that let two share a SIMD. */
#define KD_FLOAT_GROUPS (KD_WAVE == 64 ? 2 : 1)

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

typedef struct kd_float_tile {
    kd_float_matrices at;
    int rows, cols; /* 0 or less beyond the edge of c */
    int k;
} kd_float_tile;

/* Of the `parts` tiles that the workgroup has side by side, each `rows` by `cols`, the one numbered `part`.
 */
KD_INLINE kd_float_tile kd_float_tile_of(const kd_float_grid_args *args, int rows, int cols, uint32_t parts,
                                         uint32_t part) {
    const kd_gemm_work *work = &args->work;
    uint32_t along_m = kd_group_y() << args->m_bits | (kd_group_x() & ((1u << args->m_bits) - 1));
    uint32_t along_n = (kd_group_x() >> args->m_bits) * parts + part;
    int64_t m = args->first_m + along_m * rows, n = args->first_n + along_n * cols;
    return (kd_float_tile){kd_float_matrices_at(work, args->first_batch + kd_group_z(), m, n),
                           kd_within(work->m - m, rows), kd_within(work->n - n, cols), work->k};
}

/* Rows beyond the edge repeat the last one, so that loads need no branch; their results are dropped. */
KD_INLINE KD_GLOBAL const char *kd_row_of(kd_matrix matrix, int row, int rows) {
    return matrix.view.data + (row < rows ? row : rows - 1) * matrix.row * matrix.view.element_bytes;
}

/* Element `i` of packed f16 or bf16. */
KD_INLINE float kd_half_of(int32_t dtype, kd_i32x4 packed, int i) {
    uint32_t word = packed[i / 2];
    return dtype == KD_F16 ? kd_from_f16(word >> i % 2 * 16)
                           : kd_float_of(i % 2 ? word & 0xffff0000 : word << 16);
}

#endif
