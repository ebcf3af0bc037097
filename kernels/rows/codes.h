/* Scales, zero points and codes. Every step is correctly rounded fp32, so all devices agree to the bit. */
#ifndef KD_ROWS_CODES_H
#define KD_ROWS_CODES_H

#include "arch/convert.h"

/* A scale is never subnormal or 0, whose inverse would overflow. NaN stays. */
KD_INLINE float kd_usable_scale(float scale) {
    return scale < 0x1p-126f ? 0x1p-126f : scale;
}

KD_INLINE float kd_symmetric_scale(float amax) {
    return kd_usable_scale(amax / 127);
}

/* For values in [low, high], where low <= 0 <= high. */
KD_INLINE float kd_asymmetric_scale(float low, float high) {
    float range = high - low;
    return kd_usable_scale(__builtin_isinf(range) ? high / 255 - low / 255 : range / 255);
}

/* Gives `low` the code -128. It is 0 for a row of zeros, and where the scale is not finite. */
KD_INLINE int32_t kd_zero_point(float low, float high, float scale) {
    if (low == high || !__builtin_isfinite(scale))
        return 0;
    return kd_to_i8(-128 - __builtin_rintf(low * (1 / scale)));
}

/* `inverse` is 1 / scale. A NaN product counts as 0. */
KD_INLINE int8_t kd_code(float x, float inverse, float zero) {
    float steps = x * inverse;
    float code = __builtin_rintf(__builtin_isnan(steps) ? 0 : steps) + zero;
    return (int8_t)(int32_t)__builtin_fminf(__builtin_fmaxf(code, -128), 127);
}

#endif
