/* The arithmetic of formulas that every device shares: on a GPU one float, on the CPU a vector of them.
 *
 *   kd_real_of(x), kd_fma(a, b, c), kd_abs(x), kd_select(test, yes, no), kd_rcp(x), kd_exp2(x)
 *   kd_at_most(x, limit)    gives the limit for a NaN
 *   kd_at_least(x, limit)   keeps a NaN */
#ifndef KD_ARCH_REAL_H
#define KD_ARCH_REAL_H

#if defined(__AMDGPU__) || defined(__NVPTX__)
#include "arch/gpu.h"

typedef float kd_real;

#define kd_real_of(x) (x)
#define kd_fma __builtin_fmaf
#define kd_abs __builtin_fabsf
#define kd_at_most __builtin_fminf
#define kd_select(test, yes, no) ((test) ? (yes) : (no))

KD_INLINE float kd_at_least(float x, float limit) {
#ifdef __NVPTX__
    return __builtin_elementwise_maximum(x, limit); /* one instruction here, and several on most of AMD's */
#else
    return x < limit ? limit : x;
#endif
}

#else
#include "arch/cpu_math.h"
#endif

#endif
