#ifndef KD_NORM_FORMULA_H
#define KD_NORM_FORMULA_H

#include "arch/convert.h"

/* Squares that overflow would otherwise give a row of zeros, which looks like a result. */
KD_INLINE float kd_norm_factor(float variance, float eps) {
    return __builtin_isinf(variance) ? __builtin_nanf("") : 1 / __builtin_sqrtf(variance + eps);
}

#endif
