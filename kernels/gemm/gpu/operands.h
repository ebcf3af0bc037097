/* Reading a GEMM's operands, in kernels that take kd_gemm_grid_args. */
#ifndef KD_GEMM_GPU_OPERANDS_H
#define KD_GEMM_GPU_OPERANDS_H

#include "formats/formats.h"
#include "gemm/gpu/grid_args.h"
#include "gemm/zero_point.h"
#include "tile/scalars.h"
#include "tile/vector.h"

/* The operand's matrix in this workgroup's batch. An absent one has no strides, and so stays NULL. */
KD_INLINE kd_matrix kd_batch_matrix(const kd_gemm_work *work, enum kd_gemm_operand which) {
    kd_matrix matrix = work->operand[which];
    if (__builtin_expect(!work->batch_rank, 1))
        return matrix;
    int64_t at =
        kd_group_y() * work->batch_dim[0].stride[which] + kd_group_z() * work->batch_dim[1].stride[which];
    int shift = which == KD_GEMM_B ? kd_index_shift(kd_format_of(matrix.view.dtype)) : 0;
    matrix.view.data += shift ? at >> shift : at * (uint32_t)matrix.view.element_bytes;
    return matrix;
}

/* XORed onto a word of a, it makes that i8. */
KD_INLINE int32_t kd_sign_flip(const kd_gemm_work *work) {
    return kd_a_is_u8(work) ? (int32_t)0x80808080 : 0;
}

KD_INLINE int32_t kd_given_zero_point(const kd_gemm_work *work, uint32_t m, uint32_t block) {
    kd_matrix zeros = kd_batch_matrix(work, KD_GEMM_A_ZERO);
    KD_GLOBAL const int32_t *values = (KD_GLOBAL const int32_t *)zeros.view.data;
    return values ? values[m * zeros.row + block * zeros.col] : 0;
}

/* Rows past the end repeat the last. */
KD_INLINE int32_t kd_given_b_sum(const kd_gemm_work *work, uint32_t n) {
    kd_matrix sums = kd_batch_matrix(work, KD_GEMM_B_SUM);
    return ((KD_GLOBAL const int32_t *)sums.view.data)[kd_min_u32(n, work->n - 1) * sums.row];
}

KD_INLINE float kd_scale_at(const kd_gemm_work *work, enum kd_gemm_operand which, uint32_t row,
                            uint32_t block) {
    kd_matrix scales = kd_batch_matrix(work, which);
    return scales.view.data ? kd_load(scales.view, row * scales.row + block * scales.col) : 1;
}

/* An absent scale is 1, and an absent bias is -0, which changes no value. */
KD_INLINE kd_scalars kd_scalars_of(const kd_gemm_work *work, enum kd_gemm_operand which) {
    kd_matrix of = kd_batch_matrix(work, which);
    uint32_t bytes = of.view.element_bytes;
    float absent = which == KD_GEMM_A_ZERO ? 0 : which == KD_GEMM_BIAS ? -0.0f : 1;
    return (kd_scalars){of.view.data,  of.row * bytes, of.col * bytes,
                        of.view.dtype, bytes,          kd_bits_of(absent)};
}

#endif
