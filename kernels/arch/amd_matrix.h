/* AMD's int8 matrix instructions, MFMA and WMMA, as one 16 x 16 x 32 MMA: acc[i][j] += x[i] . y[j].
 *
 * A lane supplies one fragment of x and one of y: KD_FRAGMENT_BYTES of a row's 32, from kd_fragment_start()
 * on. The row is kd_fragment_x_row() of x, and lane % 16 of y. It receives KD_MATRIX_VECS vec4 of column
 * j = lane % 16, each being four consecutive i from kd_matrix_vec_start() on. */
#ifndef KD_ARCH_AMD_MATRIX_H
#define KD_ARCH_AMD_MATRIX_H

#include "arch/gpu.h"

#if __has_builtin(__builtin_amdgcn_mfma_f32_16x16x4f32)
#define KD_FRAGMENT_BYTES 8
#elif __has_builtin(__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12)
#define KD_FRAGMENT_BYTES 16
#else
#define KD_FRAGMENT_BYTES 32 /* both halves of the wave hold whole rows */
#endif

enum { KD_MATRIX_SIDE = 16, KD_MATRIX_VECS = KD_MATRIX_SIDE * KD_MATRIX_SIDE / KD_WAVE / 4 };

typedef int32_t kd_fragment __attribute__((ext_vector_type(KD_FRAGMENT_BYTES / 4)));
typedef int32_t kd_matrix_acc __attribute__((ext_vector_type(KD_MATRIX_VECS * 4)));

KD_INLINE uint32_t kd_fragment_start(void) {
    return kd_lane() / KD_MATRIX_SIDE * KD_FRAGMENT_BYTES % 32;
}

KD_INLINE uint32_t kd_fragment_x_row(void) {
    uint32_t i = kd_lane() % KD_MATRIX_SIDE;
#if KD_FRAGMENT_BYTES == 32
    /* The halves of the wave receive the even and the odd i. Feeding rows in this order gives them vec4. */
    return (i & 8) | (i & 1) << 2 | (i >> 1 & 3);
#else
    return i;
#endif
}

KD_INLINE uint32_t kd_matrix_vec_start(uint32_t vec) {
#if KD_FRAGMENT_BYTES == 32
    return 8 * vec + 4 * (kd_lane() / KD_MATRIX_SIDE);
#else
    return 4 * (vec + KD_MATRIX_VECS * (kd_lane() / KD_MATRIX_SIDE));
#endif
}

KD_INLINE kd_matrix_acc kd_matrix_mma(kd_fragment x, kd_fragment y, kd_matrix_acc acc) {
    /* The int8 MFMA over 32 came with the fp8 one. clang offers its builtin on older cards too. */
#if __has_builtin(__builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8)
    return __builtin_amdgcn_mfma_i32_16x16x32_i8(__builtin_bit_cast(int64_t, x),
                                                 __builtin_bit_cast(int64_t, y), acc, 0, 0, 0);
#elif __has_builtin(__builtin_amdgcn_mfma_i32_16x16x16i8)
    acc = __builtin_amdgcn_mfma_i32_16x16x16i8(x.lo, y.lo, acc, 0, 0, 0);
    return __builtin_amdgcn_mfma_i32_16x16x16i8(x.hi, y.hi, acc, 0, 0, 0);
#elif KD_FRAGMENT_BYTES == 32
    acc = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, x.lo, true, y.lo, acc, false);
    return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, x.hi, true, y.hi, acc, false);
#else
    acc = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, x.lo, true, y.lo, acc, false);
    return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, x.hi, true, y.hi, acc, false);
#endif
}

#endif
