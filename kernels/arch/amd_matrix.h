/* AMD's int8 matrix instructions, MFMA and WMMA, as one 16 x 16 x 32 product: sums[i][j] += x[i] . y[j].
 *
 * A lane supplies one fragment of x and one of y: KD_FRAGMENT_BYTES of a row's 32, from kd_fragment_start()
 * on. The row is kd_fragment_x_row() of x, and lane % 16 of y. It receives KD_MATRIX_QUADS quads of column
 * j = lane % 16, each being four consecutive i from kd_matrix_quad_start() on. */
#ifndef KD_ARCH_AMD_MATRIX_H
#define KD_ARCH_AMD_MATRIX_H

#include "arch/gpu.h"

#if defined(__GFX9__)
#define KD_FRAGMENT_BYTES 8
#elif defined(__GFX11__)
#define KD_FRAGMENT_BYTES 32 /* both halves of the wave hold whole rows */
#else
#define KD_FRAGMENT_BYTES 16
#endif

enum { KD_MATRIX_SIDE = 16, KD_MATRIX_QUADS = KD_MATRIX_SIDE * KD_MATRIX_SIDE / KD_WAVE / 4 };

typedef int32_t kd_fragment __attribute__((ext_vector_type(KD_FRAGMENT_BYTES / 4)));
typedef int32_t kd_matrix_sums __attribute__((ext_vector_type(KD_MATRIX_QUADS * 4)));

KD_INLINE uint32_t kd_fragment_start(void) {
    return kd_lane() / KD_MATRIX_SIDE * KD_FRAGMENT_BYTES % 32;
}

KD_INLINE uint32_t kd_fragment_x_row(void) {
    uint32_t i = kd_lane() % KD_MATRIX_SIDE;
#ifdef __GFX11__
    /* The halves of the wave receive the even and the odd i. Feeding rows in this order gives them quads. */
    return (i & 8) | (i & 1) << 2 | (i >> 1 & 3);
#else
    return i;
#endif
}

KD_INLINE uint32_t kd_matrix_quad_start(uint32_t quad) {
#ifdef __GFX11__
    return 8 * quad + 4 * (kd_lane() / KD_MATRIX_SIDE);
#else
    return 4 * (quad + KD_MATRIX_QUADS * (kd_lane() / KD_MATRIX_SIDE));
#endif
}

KD_INLINE kd_matrix_sums kd_matrix_product(kd_fragment x, kd_fragment y, kd_matrix_sums sums) {
#if defined(__gfx908__) || defined(__gfx90a__)
    sums = __builtin_amdgcn_mfma_i32_16x16x16i8(x.lo, y.lo, sums, 0, 0, 0);
    return __builtin_amdgcn_mfma_i32_16x16x16i8(x.hi, y.hi, sums, 0, 0, 0);
#elif defined(__GFX9__)
    return __builtin_amdgcn_mfma_i32_16x16x32_i8(__builtin_bit_cast(int64_t, x),
                                                 __builtin_bit_cast(int64_t, y), sums, 0, 0, 0);
#elif defined(__GFX11__)
    sums = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, x.lo, true, y.lo, sums, false);
    return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, x.hi, true, y.hi, sums, false);
#else
    sums = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, x.lo, true, y.lo, sums, false);
    return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, x.hi, true, y.hi, sums, false);
#endif
}

#endif
