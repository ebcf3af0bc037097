/* AMD's matrix instructions on f16 and bf16, as one 16 x 16 x 32 MMA: acc[i][j] += x[i] . y[j].
 *
 * The wave is KD_LANE_GROUPS groups of 16 lanes. A lane supplies KD_FRAGMENT_CHUNKS chunks of 8 values, from
 * kd_first_chunk() on, of row lane % 16 of x and of y. It receives KD_LANE_SUMS sums of column j = lane % 16,
 * those of the rows kd_sum_row(). */
#ifndef KD_ARCH_AMD_FLOAT_MATRIX_H
#define KD_ARCH_AMD_FLOAT_MATRIX_H

#include "arch/float_products.h"

#if KD_HAS_MFMA
#define KD_FRAGMENT_CHUNKS 1
#elif defined(__GFX12__)
#define KD_FRAGMENT_CHUNKS 2
#else
#define KD_FRAGMENT_CHUNKS 4 /* both halves of the wave hold whole rows */
#endif

enum { KD_LANE_GROUPS = KD_WAVE / 16, KD_LANE_SUMS = 16 / KD_LANE_GROUPS };

typedef int32_t kd_float_fragment __attribute__((ext_vector_type(KD_FRAGMENT_CHUNKS * 4)));
typedef float kd_float_sums __attribute__((ext_vector_type(KD_LANE_SUMS)));

KD_INLINE uint32_t kd_first_chunk(void) {
    return kd_lane() / 16 * KD_FRAGMENT_CHUNKS % 4;
}

KD_INLINE uint32_t kd_sum_row(uint32_t lane_group, uint32_t sum) {
    return KD_FRAGMENT_CHUNKS == 4 ? 2 * sum + lane_group : lane_group * KD_LANE_SUMS + sum;
}

/* Half a fragment, as the builtins take it. */
typedef int32_t kd_half_fragment __attribute__((ext_vector_type(KD_FRAGMENT_CHUNKS * 2)));
typedef _Float16 kd_f16_operand __attribute__((ext_vector_type(KD_FRAGMENT_CHUNKS * 4)));
typedef int16_t kd_bf16_operand __attribute__((ext_vector_type(KD_FRAGMENT_CHUNKS * 4)));

KD_INLINE kd_float_sums kd_mma_f16(kd_f16_operand x, kd_f16_operand y, kd_float_sums acc) {
#if KD_HAS_MFMA
    return __builtin_amdgcn_mfma_f32_16x16x16f16(x, y, acc, 0, 0, 0);
#elif defined(__GFX12__)
    return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(x, y, acc);
#else
    return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(x, y, acc);
#endif
}

KD_INLINE kd_float_sums kd_mma_bf16(kd_bf16_operand x, kd_bf16_operand y, kd_float_sums acc) {
#ifdef __gfx908__
    acc = __builtin_amdgcn_mfma_f32_16x16x8bf16(x.lo, y.lo, acc, 0, 0, 0);
    return __builtin_amdgcn_mfma_f32_16x16x8bf16(x.hi, y.hi, acc, 0, 0, 0);
#elif KD_HAS_MFMA
    return __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(x, y, acc, 0, 0, 0);
#elif defined(__GFX12__)
    return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(x, y, acc);
#else
    return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(x, y, acc);
#endif
}

KD_INLINE kd_float_sums kd_mma_half(int32_t dtype, kd_half_fragment x, kd_half_fragment y,
                                    kd_float_sums acc) {
    return dtype == KD_F16 ? kd_mma_f16((kd_f16_operand)x, (kd_f16_operand)y, acc)
                           : kd_mma_bf16((kd_bf16_operand)x, (kd_bf16_operand)y, acc);
}

/* The subnormals alone, times 2^10. */
KD_INLINE kd_half_fragment kd_scaled_subnormals(kd_half_fragment halves) {
    kd_bf16_operand bits = (kd_bf16_operand)halves, is_subnormal = ((bits & 0x7fff) - 0x0400) >> 15;
    return (kd_half_fragment)((kd_f16_operand)(bits & is_subnormal) * 0x1p10f16);
}

/* gfx90a takes a subnormal for 0. Those of an f16 x go through a second time, but y must be scaled up. */
KD_INLINE kd_float_sums kd_float_mma(int32_t dtype, kd_float_fragment x, kd_float_fragment y,
                                     kd_float_sums acc) {
#ifdef __gfx950__
    typedef __bf16 bf16x8 __attribute__((ext_vector_type(8)));
    return dtype == KD_F16 ? __builtin_amdgcn_mfma_f32_16x16x32_f16((kd_f16x8)x, (kd_f16x8)y, acc, 0, 0, 0)
                           : __builtin_amdgcn_mfma_f32_16x16x32_bf16((bf16x8)x, (bf16x8)y, acc, 0, 0, 0);
#else
    if (KD_FLUSHES_PACKED_F16 && dtype == KD_F16) {
        kd_float_sums lost = kd_mma_half(dtype, kd_scaled_subnormals(x.lo), y.lo, 0);
        lost = kd_mma_half(dtype, kd_scaled_subnormals(x.hi), y.hi, lost);
        acc = __builtin_elementwise_fma(lost, (kd_float_sums)0x1p-10f, acc);
    }
    return kd_mma_half(dtype, x.hi, y.hi, kd_mma_half(dtype, x.lo, y.lo, acc));
#endif
}

#if KD_HAS_MFMA
/* The same for a chunk of four f32 from each lane, and so over 16. */
KD_INLINE kd_f32x4 kd_f32_mma(kd_f32x4 x, kd_f32x4 y, kd_f32x4 acc) {
    KD_EACH (i, 4)
        acc = __builtin_amdgcn_mfma_f32_16x16x4f32(x[i], y[i], acc, 0, 0, 0);
    return acc;
}
#endif

#endif
