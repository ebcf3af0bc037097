/* Single elements to and from fp32, rounded to nearest even, on GPUs and on any CPU. */
#ifndef KD_ARCH_CONVERT_H
#define KD_ARCH_CONVERT_H

#include "arch/view.h"

#define KD_INLINE static inline __attribute__((always_inline))

KD_INLINE uint32_t kd_bits_of(float value) {
    return (union {
               float value;
               uint32_t bits;
           }){.value = value}
        .bits;
}

KD_INLINE float kd_float_of(uint32_t bits) {
    return (union {
               uint32_t bits;
               float value;
           }){.bits = bits}
        .value;
}

#if defined(__AMDGPU__) || defined(__NVPTX__)

KD_INLINE float kd_from_f16(uint16_t bits) {
    return __builtin_bit_cast(_Float16, bits);
}

KD_INLINE uint16_t kd_to_f16(float value) {
    return __builtin_bit_cast(uint16_t, (_Float16)value);
}

KD_INLINE uint16_t kd_to_bf16(float value) {
    return __builtin_bit_cast(uint16_t, (__bf16)value);
}

#else /* not every host compiler has these types */

KD_INLINE float kd_from_f16(uint16_t bits) {
    uint32_t sign = (uint32_t)(bits & 0x8000) << 16, magnitude = (uint32_t)(bits & 0x7fff) << 13;
    if ((bits & 0x7c00) == 0x7c00)
        return kd_float_of(sign | magnitude | 0x7f800000);
    return kd_float_of(sign | kd_bits_of(kd_float_of(magnitude) * 0x1p112f));
}

KD_INLINE uint16_t kd_to_f16(float value) {
    uint32_t sign = kd_bits_of(value) >> 16 & 0x8000, magnitude = kd_bits_of(value) & 0x7fffffff;
    if (magnitude > 0x7f800000)
        return sign | 0x7e00;
    if (magnitude >= kd_bits_of(65520.0f))
        return sign | 0x7c00;
    if (magnitude < kd_bits_of(0x1p-14f)) /* adding 0.5 rounds to a multiple of 2^-24, the subnormal step */
        return sign | (kd_bits_of(kd_float_of(magnitude) + 0.5f) - kd_bits_of(0.5f));
    return sign | (magnitude - (112u << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
}

KD_INLINE uint16_t kd_to_bf16(float value) {
    uint32_t bits = kd_bits_of(value);
    return __builtin_isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

#endif

KD_INLINE float kd_from_bf16(uint16_t bits) {
    return kd_float_of((uint32_t)bits << 16);
}

/* Saturates; NaN gives 0. */
KD_INLINE int8_t kd_to_i8(float value) {
    float clamped = __builtin_fminf(__builtin_fmaxf(__builtin_rintf(value), -128.0f), 127.0f);
    return __builtin_isnan(value) ? 0 : (int8_t)(int32_t)clamped;
}

/* An element of a floating view. */
KD_INLINE float kd_load(kd_view view, int64_t at) {
    if (view.dtype == KD_F32)
        return ((KD_GLOBAL const float *)view.data)[at];
    uint16_t bits = ((KD_GLOBAL const uint16_t *)view.data)[at];
    return view.dtype == KD_F16 ? kd_from_f16(bits) : kd_from_bf16(bits);
}

/* An element of an i32 or i64 view. */
KD_INLINE int64_t kd_load_index(kd_view view, int64_t at) {
    return view.dtype == KD_I32 ? ((KD_GLOBAL const int32_t *)view.data)[at]
                                : ((KD_GLOBAL const int64_t *)view.data)[at];
}

KD_INLINE void kd_store(kd_view view, int64_t at, float value) {
    if (view.dtype == KD_F32)
        ((KD_GLOBAL float *)view.data)[at] = value;
    else
        ((KD_GLOBAL uint16_t *)view.data)[at] = view.dtype == KD_F16 ? kd_to_f16(value) : kd_to_bf16(value);
}

#endif
