/* Functions of vectors, from correctly rounded steps alone, so that every instruction set agrees. */
#ifndef KD_ARCH_CPU_MATH_H
#define KD_ARCH_CPU_MATH_H

#include "arch/cpu.h"

#include <math.h>

#define KD_LOG2_E M_LOG2E

/* The vocabulary of real.h. An argument may be a scalar. */
typedef kd_floats kd_real;
typedef double kd_wide __attribute__((vector_size(2 * KD_VECTOR_BYTES)));
typedef kd_ints kd_test;
#define kd_to_wide(x) __builtin_convertvector(x, kd_wide)
#define kd_from_wide(x) __builtin_convertvector(x, kd_floats)
#define kd_real_of kd_floats_of
#define kd_fma(a, b, c) kd_fused(kd_floats_of(a), kd_floats_of(b), kd_floats_of(c))
#define kd_at_most(x, limit) kd_lesser(x, kd_floats_of(limit))
#define kd_at_least(x, limit) kd_greater(kd_floats_of(limit), x)

KD_INLINE kd_floats kd_abs(kd_floats x) {
    return (kd_floats)((kd_words)x & 0x7fffffff);
}

KD_INLINE kd_floats kd_rcp(kd_floats x) {
    return 1 / x;
}

KD_INLINE kd_ints kd_is_nan(kd_floats x) {
    return x != x; // NOLINT(misc-redundant-expression)
}

/* Keeps a NaN. */
KD_INLINE kd_floats kd_clamp(kd_floats x, float low, float high) {
    return kd_lesser(kd_floats_of(high), kd_at_least(x, low));
}

/* 2^(x * factor) for a positive constant, within 2e-7. It is 0 below 2^-126.5, and infinite above 2^127.5. */
KD_INLINE kd_floats kd_exp2_times(kd_floats x, float factor) {
    const float rounder = 0x1.8p23f + 127; /* adding it leaves the biased exponent in the low bits */
    x = kd_clamp(x, -127 / factor, 128 / factor);
    kd_floats rounded = kd_fma(x, factor, rounder);
    kd_floats rest = kd_fma(x, factor, rounder - rounded);
    kd_floats power = kd_fma(1.32647273e-3f, rest, 9.67151299e-3f);
    power = kd_fma(power, rest, 5.55073358e-2f);
    power = kd_fma(power, rest, 2.40222424e-1f);
    power = kd_fma(power, rest, 6.93147004e-1f);
    return kd_fma(power, rest, 1) * (kd_floats)((kd_words)rounded << 23);
}

KD_INLINE kd_floats kd_exp2(kd_floats x) {
    return kd_exp2_times(x, 1);
}

KD_INLINE kd_floats kd_exp(kd_floats x) {
    return kd_exp2_times(x, (float)KD_LOG2_E);
}

/* The greatest of lanes that hold no NaN. */
KD_INLINE float kd_greatest(kd_floats x) {
    KD_UNROLL
    for (int distance = KD_LANES / 2; distance; distance /= 2)
        x = kd_greater(x, kd_exchange(x, distance));
    return x[0];
}

KD_INLINE float kd_total_of_floats(kd_floats x) {
    KD_UNROLL
    for (int distance = KD_LANES / 2; distance; distance /= 2)
        x += kd_exchange(x, distance);
    return x[0];
}

KD_INLINE double kd_total_of_doubles(kd_doubles x) {
    KD_UNROLL
    for (int distance = KD_LANES / 2; distance > 1; distance /= 2)
        x += (kd_doubles)kd_exchange((kd_floats)x, distance);
    return x[0];
}

KD_INLINE uint32_t kd_total_of_words(kd_words x) {
    KD_UNROLL
    for (int distance = KD_LANES / 2; distance; distance /= 2)
        x += (kd_words)kd_exchange((kd_floats)x, distance);
    return x[0];
}

#endif
