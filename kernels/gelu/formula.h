/* GELU's three forms, SiLU and their slopes. A kd_real is one float on a GPU and a vector on the CPU.
 *
 * Each is x * F(x) for a symmetric distribution F, and is computed as relu(x) - |x| * F(-|x|). Only the tail
 * is ever evaluated, so nothing cancels and tiny negative results keep their relative accuracy. */
#ifndef KD_GELU_FORMULA_H
#define KD_GELU_FORMULA_H

#include "arch/real.h"

#define KD_GELU_TANH_LINEAR 1.5957691216057308 /* 2 sqrt(2 / pi) */
#define KD_GELU_TANH_CUBIC (KD_GELU_TANH_LINEAR * 0.044715)
#define KD_GELU_QUICK_LINEAR 1.702

/* |x|, held to where every tail is already 0, so that infinity times 0 never arises. */
KD_INLINE kd_real kd_tail_distance(kd_real x) {
    return kd_at_most(kd_abs(x), 128);
}

KD_INLINE kd_real kd_from_tail(kd_real x, kd_real tail) {
    return kd_fma(-kd_tail_distance(x), tail, kd_at_least(x, -0.0f));
}

/* exp(-a^2 / 2) */
KD_INLINE kd_real kd_bell(kd_real a) {
    return kd_exp2(a * a * (float)(-KD_LOG2_E / 2));
}

/* The normal distribution at -a. The fraction is a minimax fit to its ratio with the bell: within 2e-7 up to
 * a = 3.4, and 3e-6 up to 12. */
KD_INLINE kd_real kd_erf_tail(kd_real a) {
    kd_real above = kd_fma(1.45090083e-2f, a, 1.08625993e-1f);
    above = kd_fma(above, a, 3.42683315e-1f);
    above = kd_fma(above, a, 0.5f);
    kd_real below = kd_fma(3.63808535e-2f, a, 2.71889508e-1f);
    below = kd_fma(below, a, 9.00754452e-1f);
    below = kd_fma(below, a, 1.48324740f);
    below = kd_fma(below, a, 1);
    return above * kd_rcp(below) * kd_bell(a);
}

/* The logistic function at -(linear * a + cubic * a^3). Both factors must be constants. */
KD_INLINE kd_real kd_logistic_tail(kd_real a, double linear, double cubic) {
    kd_real factor = kd_real_of((float)(linear * KD_LOG2_E));
    if (cubic != 0)
        factor = kd_fma(a * a, (float)(cubic * KD_LOG2_E), factor);
    return kd_rcp(1 + kd_exp2(a * factor));
}

KD_INLINE kd_real kd_gelu_erf(kd_real x) {
    return kd_from_tail(x, kd_erf_tail(kd_tail_distance(x)));
}

KD_INLINE kd_real kd_gelu_tanh(kd_real x) {
    return kd_from_tail(x, kd_logistic_tail(kd_tail_distance(x), KD_GELU_TANH_LINEAR, KD_GELU_TANH_CUBIC));
}

KD_INLINE kd_real kd_gelu_quick(kd_real x) {
    return kd_from_tail(x, kd_logistic_tail(kd_tail_distance(x), KD_GELU_QUICK_LINEAR, 0));
}

KD_INLINE kd_real kd_silu(kd_real x) {
    return kd_from_tail(x, kd_logistic_tail(kd_tail_distance(x), 1, 0));
}

/* F(x) + x * F'(x), from the tail and the density at |x|. */
KD_INLINE kd_real kd_slope_from_tail(kd_real x, kd_real tail, kd_real density) {
    kd_real mirrored = kd_fma(-kd_tail_distance(x), density, tail);
    return kd_select(x < 0, mirrored, kd_select(x >= 0, 1 - mirrored, x));
}

KD_INLINE kd_real kd_logistic_slope(kd_real x, double linear, double cubic) {
    kd_real a = kd_tail_distance(x), tail = kd_logistic_tail(a, linear, cubic);
    kd_real rate = kd_fma(a * a, (float)(3 * cubic), (float)linear);
    return kd_slope_from_tail(x, tail, tail * (1 - tail) * rate);
}

KD_INLINE kd_real kd_gelu_erf_slope(kd_real x) {
    kd_real a = kd_tail_distance(x);
    return kd_slope_from_tail(x, kd_erf_tail(a), kd_bell(a) * 0.39894228f /* 1 / sqrt(2 pi) */);
}

KD_INLINE kd_real kd_gelu_tanh_slope(kd_real x) {
    return kd_logistic_slope(x, KD_GELU_TANH_LINEAR, KD_GELU_TANH_CUBIC);
}

KD_INLINE kd_real kd_gelu_quick_slope(kd_real x) {
    return kd_logistic_slope(x, KD_GELU_QUICK_LINEAR, 0);
}

#endif
