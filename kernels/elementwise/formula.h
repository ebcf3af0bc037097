/* For GPUs and CPUs. */
#ifndef KD_ELEMENTWISE_FORMULA_H
#define KD_ELEMENTWISE_FORMULA_H

#include "elementwise/args.h"
#include "gelu/formula.h"

/* An absent b counts as 1, which makes a copy a product. */
KD_INLINE kd_real kd_elementwise_of(int32_t op, float alpha, kd_real a, kd_real b) {
    if (op == KD_ELEMENTWISE_SWIGLU)
        a = kd_silu(a);
    return (op == KD_ELEMENTWISE_ADD ? a + b : a * b) * alpha;
}

#endif
