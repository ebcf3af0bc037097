// Bit casts, conversions and integer helpers for the tables. They avoid branches where that lets the
// compiler vectorise a loop over lanes.
#ifndef SIM_NUMBERS_H
#define SIM_NUMBERS_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define SIM_INLINE static inline __attribute__((always_inline))

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(x, low, high) MIN(MAX(x, low), high)
#define MEDIAN(a, b, c) MAX(MIN(a, b), MIN(MAX(a, b), c))

#define BIT_CAST(name, from, to)                \
    SIM_INLINE to name(from value) {            \
        to result;                              \
        memcpy(&result, &value, sizeof result); \
        return result;                          \
    }
BIT_CAST(f32_bits, float, uint32_t)
BIT_CAST(as_f32, uint32_t, float)
BIT_CAST(f64_bits, double, uint64_t)
BIT_CAST(as_f64, uint64_t, double)

#define SIGN32 0x80000000U
#define INF32 0x7f800000U
#define QUIET32 0x00400000U

// Reads the low 16 bits. A signalling NaN stays one.
SIM_INLINE float as_f16(uint32_t bits) {
    const uint32_t magnitude = bits & 0x7fff;
    const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 224U << 23 : 112U << 23);
    const uint32_t subnormal = f32_bits((float)(int32_t)magnitude * 0x1p-24F);
    return as_f32((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000) << 16);
}

// Rounds to nearest even. Adding 0.5 makes the host round a subnormal result at the right bit.
SIM_INLINE uint32_t f16_bits(float value) {
    const uint32_t magnitude = f32_bits(value) & ~SIGN32;
    const uint32_t rounded = (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    const uint32_t subnormal = f32_bits(as_f32(magnitude) + 0.5F) - f32_bits(0.5F);
    const uint32_t number = magnitude < 113U << 23 ? subnormal : MIN(rounded, 0x7c00U);
    return (magnitude > INF32 ? 0x7e00 | (magnitude >> 13 & 0x1ff) : number) |
           (f32_bits(value) >> 16 & 0x8000);
}

SIM_INLINE uint32_t f16_bits_toward_zero(float value) {
    const uint32_t nearest = f16_bits(value);
    return nearest - (fabsf(as_f16(nearest)) > fabsf(value));
}

SIM_INLINE float as_bf16(uint32_t bits) {
    return as_f32(bits << 16);
}

SIM_INLINE uint32_t bf16_bits(float value) {
    const uint32_t bits = f32_bits(value);
    return ((bits & ~SIGN32) > INF32 ? bits | QUIET32 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Rounds to odd, so that rounding the result again to f16 is like rounding once.
SIM_INLINE float narrow_for_f16(double value) {
    const uint64_t dropped = (1ULL << 29) - 1;
    const uint64_t bits = f64_bits(value);
    return (float)as_f64((bits | ((bits & dropped) + dropped)) & ~dropped);
}

// Conversions to integers truncate and saturate, and give 0 for a NaN.
SIM_INLINE int32_t f32_to_i32(float value) {
    const int32_t converted = (int32_t)(isnan(value) ? 0 : CLAMP(value, -0x1p31F, 0x1.fffffep30F));
    return value >= 0x1p31F ? INT32_MAX : converted;
}

SIM_INLINE uint32_t f32_to_u32(float value) {
    const float positive = MAX(value, 0.0F);
    const float top = positive >= 0x1p31F ? 0x1p31F : 0;
    return (uint32_t)f32_to_i32(positive - top) | (positive >= 0x1p31F ? SIGN32 : 0);
}

SIM_INLINE int64_t truncate_to(double value, double low, double high) {
    return (int64_t)(isnan(value) ? 0 : CLAMP(value, low, high));
}

SIM_INLINE uint32_t pack16(uint32_t low, uint32_t high) {
    return (low & 0xffff) | high << 16;
}

SIM_INLINE uint32_t low24(uint32_t value) {
    return value & 0xffffff;
}

SIM_INLINE int32_t signed24(uint32_t value) {
    return (int32_t)(value << 8) >> 8;
}

// The width is below 32.
SIM_INLINE uint32_t unsigned_field(uint32_t value, uint32_t first, uint32_t width) {
    return value >> first & ((1U << width) - 1);
}

SIM_INLINE int32_t signed_field(int32_t value, uint32_t first, uint32_t width) {
    const uint32_t spare = (32 - width) & 31;
    return width ? (int32_t)((uint32_t)(value >> first) << spare) >> spare : 0;
}

SIM_INLINE uint64_t unsigned_field64(uint64_t value, uint32_t first, uint32_t width) {
    return width < 64 ? value >> first & ((1ULL << width) - 1) : value >> first;
}

SIM_INLINE int64_t signed_field64(int64_t value, uint32_t first, uint32_t width) {
    const uint32_t spare = width < 64 ? (64 - width) & 63 : 0;
    return width ? (int64_t)((uint64_t)(value >> first) << spare) >> spare : 0;
}

// These two give -1 for 0.
SIM_INLINE int32_t leading_zeros(uint64_t value, int width) {
    return value ? __builtin_clzll(value) - (64 - width) : -1;
}

SIM_INLINE int32_t trailing_zeros(uint64_t value) {
    return value ? __builtin_ctzll(value) : -1;
}

SIM_INLINE uint32_t reverse_bits(uint32_t value) {
    value = (value & 0x55555555) << 1 | (value >> 1 & 0x55555555);
    value = (value & 0x33333333) << 2 | (value >> 2 & 0x33333333);
    return __builtin_bswap32((value & 0x0f0f0f0f) << 4 | (value >> 4 & 0x0f0f0f0f));
}

SIM_INLINE int32_t saturate_i32(int64_t value) {
    return (int32_t)CLAMP(value, INT32_MIN, INT32_MAX);
}

#endif
