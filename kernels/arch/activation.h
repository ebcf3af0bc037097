/* GELU's three forms, SiLU and their slopes. A kd_real is one float on a GPU and a vector on the CPU.
 *
 * Each is x * F(x) for a symmetric distribution F, and is computed as relu(x) - |x| * F(-|x|). Only the tail
 * is ever evaluated, so nothing cancels and tiny negative results keep their relative accuracy. */
#ifndef KD_ARCH_ACTIVATION_H
#define KD_ARCH_ACTIVATION_H

#include "arch/real.h"

enum kd_curve {
    KD_CURVE_ERF = KD_GELU_ERF,
    KD_CURVE_TANH = KD_GELU_TANH,
    KD_CURVE_QUICK = KD_GELU_QUICK,
    KD_CURVE_SILU
};

/* F(-a) and F'(a). Where `far` is set, both are 2^126 times too large. */
typedef struct kd_tail {
    kd_real mass, density;
} kd_tail;

KD_INLINE kd_real kd_tail_unit(kd_test far) {
    return kd_select(far, kd_real_of(0x1p-126f), kd_real_of(1.0f));
}

/* The fraction is a minimax fit to the ratio of the mass to the bell: within 2e-7 up to a = 3.4, 3e-6 up to
 * 12 and 3e-5 up to 19. */
KD_INLINE kd_tail kd_normal_tail(kd_real a, kd_test far) {
    kd_real above = kd_fma(1.45090083e-2f, a, 1.08625993e-1f);
    above = kd_fma(above, a, 3.42683315e-1f);
    above = kd_fma(above, a, 0.5f);
    kd_real below = kd_fma(3.63808535e-2f, a, 2.71889508e-1f);
    below = kd_fma(below, a, 9.00754452e-1f);
    below = kd_fma(below, a, 1.48324740f);
    below = kd_fma(below, a, 1);
    kd_real ratio = above * kd_rcp(below), bias = kd_select(far, kd_real_of(126.0f), kd_real_of(-0.0f));
    kd_real bell = kd_exp2(kd_fma(a * a, (float)(-KD_LOG2_E / 2), bias));
    return (kd_tail){ratio * bell, bell * 0.39894228f /* 1 / sqrt(2 pi) */};
}

/* F is the logistic function of linear * x + cubic * x^3. Both factors must be constants. */
KD_INLINE kd_tail kd_logistic_tail(kd_real a, kd_test far, double linear, double cubic) {
    kd_real factor = kd_real_of((float)(linear * KD_LOG2_E));
    if (cubic != 0)
        factor = kd_fma(a * a, (float)(cubic * KD_LOG2_E), factor);
    kd_real unit = kd_tail_unit(far), bias = kd_select(far, kd_real_of(-126.0f), kd_real_of(-0.0f));
    kd_real mass = kd_rcp(unit + kd_exp2(kd_fma(a, factor, bias)));
    return (kd_tail){mass, mass * (1 - mass * unit) * kd_fma(a * a, (float)(3 * cubic), (float)linear)};
}

KD_INLINE kd_tail kd_tail_of(enum kd_curve curve, kd_real a, kd_test far) {
    const double tanh_linear = 1.5957691216057308; /* 2 sqrt(2 / pi) */
    switch (curve) {
    case KD_CURVE_ERF: return kd_normal_tail(a, far);
    case KD_CURVE_TANH: return kd_logistic_tail(a, far, tanh_linear, tanh_linear * 0.044715);
    case KD_CURVE_QUICK: return kd_logistic_tail(a, far, 1.702, 0);
    default: return kd_logistic_tail(a, far, 1, 0);
    }
}

/* x * F(x), or its slope F(x) + x * F'(x). */
KD_INLINE kd_real kd_curve_value(enum kd_curve curve, bool slope, kd_real x, kd_test far) {
    kd_real a = kd_at_most(kd_abs(x), 256); /* every tail is 0 by then, so infinity times 0 never arises */
    kd_tail tail = kd_tail_of(curve, a, far);
    if (!slope)
        return kd_fma(-a, tail.mass, kd_at_least(x, -0.0f));
    kd_real mirrored = kd_fma(-a, tail.density, tail.mass);
    return kd_select(x < 0, mirrored, kd_select(x >= 0, 1 - mirrored, x));
}

/* As a final result: it is flushed to 0 below about 1e-36. */
KD_INLINE kd_real kd_activate(enum kd_curve curve, bool slope, kd_real x) {
    return kd_curve_value(curve, slope, x, (kd_test){0});
}

/* As a factor of kd_product, which may bring a flushed tail back into range. It has kd_activate's bits down
 * to about 1e-34. */
KD_INLINE kd_scaled kd_activate_scaled(enum kd_curve curve, bool slope, kd_real x) {
    const float underflows_from[] = {
        [KD_CURVE_ERF] = -12.8f, [KD_CURVE_TANH] = -9.8f, [KD_CURVE_QUICK] = -49, [KD_CURVE_SILU] = -83};
    kd_test far = x < underflows_from[curve];
    return (kd_scaled){kd_curve_value(curve, slope, x, far), kd_tail_unit(far)};
}

#endif
