/* AMD's instructions that add several products of floats to an f32. */
#ifndef KD_ARCH_FLOAT_PRODUCTS_H
#define KD_ARCH_FLOAT_PRODUCTS_H

#include "arch/gpu.h"

/* Whether the dot and matrix instructions take a subnormal f16 for 0. */
#ifdef __gfx90a__
#define KD_FLUSHES_PACKED_F16 1
#else
#define KD_FLUSHES_PACKED_F16 0
#endif

/* Whether kd_dot2 must first convert its operands to f32. gfx900's v_mad_mix would flush subnormals. */
#ifdef __gfx900__
#define KD_WIDENS_DOT2 1
#else
#define KD_WIDENS_DOT2 0
#endif

#if defined(__AMDGPU__) && __has_builtin(__builtin_amdgcn_mfma_f32_16x16x4f32)
#define KD_HAS_MFMA 1
#else
#define KD_HAS_MFMA 0
#endif

typedef _Float16 kd_f16x2 __attribute__((ext_vector_type(2)));
typedef _Float16 kd_f16x8 __attribute__((ext_vector_type(8)));

/* acc + a . b, for two f16 in each word, on any GPU. */
KD_INLINE float kd_dot2(int32_t a, int32_t b, float acc) {
    kd_f16x2 x = __builtin_bit_cast(kd_f16x2, a), y = __builtin_bit_cast(kd_f16x2, b);
#if defined(__AMDGPU__) && __has_builtin(__builtin_amdgcn_fdot2) && !KD_FLUSHES_PACKED_F16
    return __builtin_amdgcn_fdot2(x, y, acc, false);
#elif KD_WIDENS_DOT2
    /* a's halves are converted at each use, since a tile has no registers to keep them in. */
    float half;
    __asm__("v_cvt_f32_f16 %1, %2\n\t"
            "v_fma_f32 %0, %1, %3, %0\n\t"
            "v_cvt_f32_f16_sdwa %1, %2 src0_sel:WORD_1\n\t"
            "v_fma_f32 %0, %1, %4, %0"
            : "+&v"(acc), "=&v"(half)
            : "v"(x), "v"((float)y.x), "v"((float)y.y));
    return acc;
#else
    return __builtin_fmaf(x.y, y.y, __builtin_fmaf(x.x, y.x, acc));
#endif
}

#endif
