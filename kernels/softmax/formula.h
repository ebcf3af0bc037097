/* What softmax's kernels share, on GPUs and CPUs. */
#ifndef KD_SOFTMAX_FORMULA_H
#define KD_SOFTMAX_FORMULA_H

#include "arch/real.h"
#include "softmax/args.h"

/* Whether alpha could bring an exponential that underflows back into range. */
KD_INLINE bool kd_softmax_amplifies(const kd_softmax_work *work) {
    return work->algo != KD_SOFTMAX_LOG && __builtin_fabsf(work->blend.alpha) > 1;
}

/* Whether results are made from z - max, and not from the exponentials that were summed. */
KD_INLINE bool kd_softmax_keeps_logits(const kd_softmax_work *work) {
    return __builtin_expect((work->algo == KD_SOFTMAX_LOG) | (__builtin_fabsf(work->blend.alpha) > 1), false);
}

KD_INLINE kd_scaled kd_exp_scaled(kd_real x) {
    kd_test far = x < -87;
    return (kd_scaled){kd_exp(kd_select(far, x + 87, x)),
                       kd_select(far, kd_real_of(1.64581143e-38f) /* exp(-87) */, kd_real_of(1.0f))};
}

/* alpha * (dy - exp(y) * total). Near y = 0 that is written with expm1, so that a confident prediction keeps
 * its small gradient. */
KD_INLINE kd_real kd_log_softmax_gradient(kd_real y, kd_real dy, kd_real total, float alpha) {
    kd_real expm1 = y * kd_fma(y, kd_fma(y, kd_fma(y, 1.0f / 24, 1.0f / 6), 0.5f), 1);
    kd_test near = (kd_abs(y) < 0x1p-5f) & (kd_abs(total) < __builtin_inff());
    kd_scaled power = kd_exp_scaled(y);
    power.value = -kd_select(near, expm1, power.value);
    dy = kd_select(near, dy - total, dy);
    kd_real gradient = kd_fma(power.value, total * power.unit, dy);
    if (alpha == 1)
        return gradient;
    return kd_select(dy == 0, kd_product(power, total, alpha), gradient * alpha);
}

/* `total` is the row's sum of y * dy, or in the log form of dy. */
KD_INLINE kd_real kd_softmax_gradient(bool log_form, kd_real y, kd_real dy, kd_real total, float alpha) {
    return log_form ? kd_log_softmax_gradient(y, dy, total, alpha)
                    : kd_product(kd_unscaled(y), dy - total, alpha);
}

#endif
