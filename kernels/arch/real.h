/* The arithmetic of formulas that every device shares: on a GPU one float, on the CPU a vector of them.
 *
 *   kd_real_of(x), kd_fma(a, b, c), kd_abs(x), kd_rcp(x), kd_exp2(x), kd_exp(x)
 *   kd_select(test, yes, no)           where the kd_test is a comparison
 *   kd_to_wide(x), kd_from_wide(x)     to and from kd_wide, which has doubles
 *   kd_at_most(x, limit)               gives the limit for a NaN
 *   kd_at_least(x, limit)              keeps a NaN */
#ifndef KD_ARCH_REAL_H
#define KD_ARCH_REAL_H

#if defined(__AMDGPU__) || defined(__NVPTX__)
#include "arch/gpu.h"

typedef float kd_real;
typedef double kd_wide;
typedef bool kd_test;

#define kd_real_of(x) (x)
#define kd_to_wide(x) ((double)(x))
#define kd_from_wide(x) ((float)(x))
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

KD_INLINE float kd_exp(float x) {
    return kd_exp2(x * (float)KD_LOG2_E);
}

#else
#include "arch/cpu_math.h"
#endif

/* value * unit, which may be too small for f32. */
typedef struct kd_scaled {
    kd_real value, unit;
} kd_scaled;

KD_INLINE kd_scaled kd_unscaled(kd_real value) {
    return (kd_scaled){value, kd_real_of(1.0f)};
}

/* a * b * alpha, in f32 steps unless the first of them leaves the range. */
KD_INLINE kd_real kd_product(kd_scaled a, kd_real b, float alpha) {
    kd_real product = a.value * (b * a.unit);
    if (alpha == 1)
        return product;
    kd_test in_range = (a.unit == 1) & (kd_abs(product) >= 0x1p-126f) & (kd_abs(product) < __builtin_inff());
    return kd_select(in_range, product * alpha,
                     kd_from_wide(kd_to_wide(a.value) * kd_to_wide(a.unit) * kd_to_wide(b) * (double)alpha));
}

#endif
