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

/* The int8 MFMA over 32 came with the fp8 one. clang offers its builtin on older cards too. */
#if __has_builtin(__builtin_amdgcn_mfma_i32_16x16x64_i8)
#define KD_MATRIX_DEPTH 64 /* of the deepest instruction */
#elif __has_builtin(__builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8)
#define KD_MATRIX_DEPTH 32
#else
#define KD_MATRIX_DEPTH 16
#endif

enum { KD_MATRIX_SIDE = 16, KD_MATRIX_VECS = KD_MATRIX_SIDE * KD_MATRIX_SIDE / KD_WAVE / 4 };

typedef int32_t kd_fragment __attribute__((ext_vector_type(KD_FRAGMENT_BYTES / 4)));
typedef __typeof__((kd_fragment){0}.lo) kd_fragment_half;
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

#if KD_MATRIX_DEPTH > 16
KD_INLINE kd_matrix_acc kd_mfma_32(kd_fragment x, kd_fragment y, kd_matrix_acc acc) {
    return __builtin_amdgcn_mfma_i32_16x16x32_i8(__builtin_bit_cast(int64_t, x),
                                                 __builtin_bit_cast(int64_t, y), acc, 0, 0, 0);
}
#endif

/* Over 16 bytes. A lane's part of them starts at half of kd_fragment_start(). */
KD_INLINE kd_matrix_acc kd_matrix_mma_16(kd_fragment_half x, kd_fragment_half y, kd_matrix_acc acc) {
#if KD_MATRIX_DEPTH > 16
    /* Zeros pad x, so whatever lies in the register after y will do. */
    const kd_i32x2 x_words = {x, 0}, y_words = {y, __builtin_nondeterministic_value(y)};
    return kd_mfma_32(x_words, y_words, acc);
#elif KD_FRAGMENT_BYTES == 8
    return __builtin_amdgcn_mfma_i32_16x16x16i8(x, y, acc, 0, 0, 0);
#elif KD_FRAGMENT_BYTES == 32
    return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, x, true, y, acc, false);
#else
    return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, x, true, y, acc, false);
#endif
}

KD_INLINE kd_matrix_acc kd_matrix_mma(kd_fragment x, kd_fragment y, kd_matrix_acc acc) {
#if KD_MATRIX_DEPTH > 16
    return kd_mfma_32(x, y, acc);
#else
    return kd_matrix_mma_16(x.hi, y.hi, kd_matrix_mma_16(x.lo, y.lo, acc));
#endif
}

#if KD_MATRIX_DEPTH == 64
/* Over 64 bytes, in the time of 32. A lane supplies chunk lane / 16 of them. */
KD_INLINE kd_matrix_acc kd_matrix_mma_64(kd_i32x4 x, kd_i32x4 y, kd_matrix_acc acc) {
    return __builtin_amdgcn_mfma_i32_16x16x64_i8(x, y, acc, 0, 0, 0);
}
#endif

#if KD_WAVE == 64
typedef float kd_f32x16 __attribute__((ext_vector_type(16)));

/* Four outer products of f32. Each group of 16 lanes supplies the x and y of one, which adds to its vec4. */
KD_INLINE kd_f32x16 kd_matrix_outer_products(float x, float y, kd_f32x16 acc) {
    return __builtin_amdgcn_mfma_f32_16x16x1f32(x, y, acc, 0, 0, 0);
}
#endif

#ifdef __GFX12__
/* Over 16 bf16, onto the bits of floats. */
KD_INLINE kd_matrix_acc kd_matrix_mma_bf16(kd_i32x4 x, kd_i32x4 y, kd_matrix_acc acc) {
    typedef int16_t operand __attribute__((ext_vector_type(8)));
    typedef float sums __attribute__((ext_vector_type(8)));
    return (kd_matrix_acc)__builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12((operand)x, (operand)y,
                                                                            (sums)acc);
}
#endif

#endif
