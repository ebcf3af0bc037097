// C expressions that the host and the simulated GPU must agree on, bit for bit. Between them they reach the
// instructions that the compiler picks for ordinary arithmetic.
#ifndef SIM_FORMULAS_H
#define SIM_FORMULAS_H

#include "probe.h"

typedef _Float16 half;
typedef half f16x2 __attribute__((vector_size(4)));
typedef float f32x2 __attribute__((vector_size(8)));
typedef int16_t i16x2 __attribute__((vector_size(4)));

#define AS(type, from_type, value) \
    ((union {                      \
         from_type from;           \
         type to;                  \
     }){value}                     \
         .to)

// Any NaN will do for another.
KD_INLINE uint64_t of_f32(float x) {
    return x != x ? 1 : kd_bits_of(x) * 2ULL;
}

KD_INLINE uint64_t of_f64(double x) {
    return x != x ? UINT64_MAX : AS(uint64_t, double, x);
}

KD_INLINE uint64_t of_f16(half x) {
    return x != x ? 0xffff : AS(uint16_t, half, x);
}

KD_INLINE uint64_t of_f16x2(f16x2 x) {
    return of_f16(x[0]) | of_f16(x[1]) << 16;
}

KD_INLINE uint64_t of_f32x2(f32x2 x) {
    return of_f32(x[0]) ^ of_f32(x[1]) << 31;
}

KD_INLINE uint32_t larger(uint32_t a, uint32_t b) {
    return a > b ? a : b;
}

KD_INLINE int32_t smaller(int32_t a, int32_t b) {
    return a < b ? a : b;
}

// The operands, seen as each type. `x` and `y` are 64 bits of noise.
#define FORMULA_OPERANDS                                                      \
    const uint32_t a = (uint32_t)x, b = (uint32_t)y, c = (uint32_t)(x >> 32); \
    const int32_t i = (int32_t)a, j = (int32_t)b, k = (int32_t)c;             \
    const float f = kd_float_of(a), g = kd_float_of(b), h = kd_float_of(c);   \
    const double d = AS(double, uint64_t, x), e = AS(double, uint64_t, y);    \
    const f16x2 p = AS(f16x2, uint32_t, a), q = AS(f16x2, uint32_t, b);       \
    const f32x2 u = AS(f32x2, uint64_t, x), v = AS(f32x2, uint64_t, y);       \
    const i16x2 s = AS(i16x2, uint32_t, a), t = AS(i16x2, uint32_t, b)

#define FORMULAS(F)                                                                                          \
    F((x >> (b & 63)) - (y << (c & 63)) + x * y)                                                             \
    F(x / (y >> (c & 63) | 1))                                                                               \
    F((uint64_t)((int64_t)x >> (b & 63)) + ((int64_t)x < (int64_t)y) + (x >= y) * 2ULL)                      \
    F((uint64_t)((int64_t)i * j) + (uint64_t)b * c)                                                          \
    F(a / (b >> (c & 31) | 1) + (uint64_t)(uint32_t)(i % ((j >> 9 & ~1) | 2)) * 0x100000000)                 \
    F((a << 5 | a >> 27) ^ (b & c) ^ (~b & a) ^ (c >> 7 & 0x1ff) ^ (uint32_t)((int32_t)(b << 3) >> 20))      \
    F(__builtin_bswap32(a) + __builtin_popcount(b) + __builtin_clz(c | 1) + __builtin_ctzll(y | 1ULL << 63)) \
    F(larger(larger(a, b), c) + (uint32_t)smaller(smaller(i, j), k) + (a > b ? a - b : 0))                   \
    F((a & 0xffffff) * (b & 0xffffff) + c + (uint32_t)((i >> 20) * (j >> 15)))                               \
    F((uint32_t)((int8_t)(a >> 8) * (int16_t)(b >> 16)) + (uint8_t)(c >> 16) + (uint16_t)(a + b))            \
    F(AS(uint32_t, i16x2, ((s >> 9) * (t >> 9) + (t >> (s & 7) >> 1))))                                      \
    F(of_f32(__builtin_fmaf(-f, __builtin_fabsf(g), h) * 0.5f - 3.25f))                                      \
    F(of_f32(f / g))                                                                                         \
    F(of_f32(__builtin_sqrtf(f)))                                                                            \
    F(of_f32(__builtin_floorf(f) + __builtin_rintf(g)) ^ of_f32(__builtin_ceilf(f) - __builtin_truncf(h)))   \
    F(of_f32(__builtin_ldexpf(f, j >> 23)))                                                                  \
    F(of_f32(__builtin_fmaxf(f + 1, __builtin_fminf(g + 1, h + 1))))                                         \
    F((f < g) + 2 * !(f >= h) + 4 * (g == h) + 8 * !!__builtin_isinf(f) + 16 * !!__builtin_isnormal(g))      \
    F(of_f32((float)i + (float)b) ^ of_f32((float)(int64_t)y))                                               \
    F(__builtin_fabsf(f) < 0x1p31f ? (uint32_t)(int32_t)f + (uint32_t)__builtin_fabsf(f) : 0)                \
    F(of_f16((half)f) | of_f32(q[1]) << 16)                                                                  \
    F(g != g ? 0 : kd_to_bf16(g))                                                                            \
    F(of_f32(__builtin_fmaf(p[1], q[0], h)))                                                                 \
    F(of_f16(p[0] * q[1]) | of_f16(p[1] - q[0]) << 16 | (uint64_t)(p[1] < q[1]) << 32)                       \
    F(of_f16x2((f16x2){q[1], q[0]} * p) | of_f16x2(p - q) << 32)                                             \
    F(of_f32x2((f32x2){v[1], v[0]} * u + 2.0f))                                                              \
    F(of_f64(__builtin_fma(d, -e, 3.0) * 0.5 + __builtin_rint(e)))                                           \
    F(of_f64(d / e))                                                                                         \
    F(of_f64((double)f + i + b) ^ of_f32((float)e))

#define FORMULA_CASE(expression) \
    if (formula-- == 0)          \
        return (uint64_t)(expression);

KD_INLINE uint64_t evaluate(uint32_t formula, uint64_t x, uint64_t y) {
    FORMULA_OPERANDS;
    FORMULAS(FORMULA_CASE)
    return 0;
}

#endif
