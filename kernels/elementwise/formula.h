/* For GPUs and CPUs. */
#ifndef KD_ELEMENTWISE_FORMULA_H
#define KD_ELEMENTWISE_FORMULA_H

#include "arch/activation.h"
#include "elementwise/args.h"

/* alpha * (a + b), where only alpha may bring the sum into range. */
KD_INLINE kd_real kd_scaled_sum(kd_real a, kd_real b, float alpha) {
    kd_real sum = a + b;
    if (alpha == 1)
        return sum;
    return kd_select(kd_abs(sum) == __builtin_inff(), (a * 0.5f + b * 0.5f) * alpha * 2, sum * alpha);
}

/* X(op, its value from a, b and alpha). An absent b counts as 1. */
#define KD_ELEMENTWISE_FORMULAS(X)                              \
    X(KD_ELEMENTWISE_COPY, (a * alpha))                         \
    X(KD_ELEMENTWISE_ADD, kd_scaled_sum(a, b, alpha))           \
    X(KD_ELEMENTWISE_MUL, kd_product(kd_unscaled(a), b, alpha)) \
    X(KD_ELEMENTWISE_SWIGLU, kd_product(kd_activate_scaled(KD_CURVE_SILU, false, a), b, alpha))

/* Replaces `count` values of a. One branch on the op serves them all. */
KD_INLINE void kd_elementwise_with(int32_t op, float alpha, kd_real *all_a, const kd_real *all_b, int count) {
#define KD_CASE(label, formula)                                         \
    case label:                                                         \
        KD_EACH (i, count) {                                            \
            __attribute__((unused)) kd_real a = all_a[i], b = all_b[i]; \
            all_a[i] = formula;                                         \
        }                                                               \
        break;
    switch (op) {
        KD_ELEMENTWISE_FORMULAS(KD_CASE)
    default: __builtin_unreachable();
    }
#undef KD_CASE
}

KD_INLINE void kd_elementwise_apply(const kd_elementwise_work *work, kd_real *a, const kd_real *b,
                                    int count) {
    if (work->alpha == 1)
        kd_elementwise_with(work->op, 1, a, b, count);
    else
        kd_elementwise_with(work->op, work->alpha, a, b, count);
}

#endif
