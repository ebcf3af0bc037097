/* Short vectors: a chunk, which is 16 bytes of an operand, and a vec4 of results. */
#ifndef KD_TILE_VECTOR_H
#define KD_TILE_VECTOR_H

#include "arch/pipeline.h"
#include "tile/shape.h"

enum { KD_BYTE_ONES = 0x01010101 };

/* An integer sum that starts from these bits is this float plus the sum, while that stays below 2^22. So it
 * needs no conversion. */
#define KD_MAGIC 0x1.8p23f

typedef uint16_t kd_u16x4 __attribute__((ext_vector_type(4)));

KD_INLINE uint32_t kd_min_u32(uint32_t value, uint32_t limit) {
    return value < limit ? value : limit;
}

/* To 22 bits, so that its product with KD_MAGIC is exact. Unlike a mask, Veltkamp's splitting leaves a NaN
 * and a small subnormal as they are. */
KD_INLINE float kd_round_scale(float scale) {
    return __builtin_fmaf(scale, -4, 5 * scale);
}

KD_INLINE kd_i32x4 kd_load_chunk(KD_GLOBAL const char *at) {
    return *(KD_GLOBAL const kd_chunk_in_memory *)at;
}

KD_INLINE int32_t kd_dot16(kd_i32x4 a, kd_i32x4 b, int32_t acc) {
    return kd_dot4(a.w, b.w, kd_dot4(a.z, b.z, kd_dot4(a.y, b.y, kd_dot4(a.x, b.x, acc))));
}

KD_INLINE kd_f32x4 kd_to_floats(kd_i32x4 acc) {
    return __builtin_convertvector(acc, kd_f32x4);
}

KD_INLINE kd_f32x4 kd_fma_vec4(kd_f32x4 a, kd_f32x4 b, kd_f32x4 c) {
    return __builtin_elementwise_fma(a, b, c);
}

/* Every kernel scales in these two steps, so that all give the same bits. */
KD_INLINE float kd_dequantize(float acc, float a_scale, float b_scale, float addend) {
    return __builtin_fmaf(acc * a_scale, b_scale, addend);
}

KD_INLINE kd_f32x4 kd_dequantize_vec4(kd_f32x4 acc, float a_scale, kd_f32x4 b_scale, kd_f32x4 addend) {
    kd_f32x4 values;
    KD_EACH (i, 4)
        values[i] = kd_dequantize(acc[i], a_scale, b_scale[i], addend[i]);
    return values;
}

/* These two are for f16 or bf16. */
KD_INLINE kd_f32x4 kd_widen_vec4(int32_t dtype, kd_u16x4 halves) {
    kd_f32x4 values;
    KD_EACH (i, 4)
        values[i] = dtype == KD_F16 ? kd_from_f16(halves[i]) : kd_from_bf16(halves[i]);
    return values;
}

KD_INLINE kd_u16x4 kd_narrow_vec4(int32_t dtype, kd_f32x4 values) {
    if (dtype == KD_F16)
        return (kd_u16x4){kd_to_f16(values.x), kd_to_f16(values.y), kd_to_f16(values.z), kd_to_f16(values.w)};
    return (kd_u16x4){kd_to_bf16(values.x), kd_to_bf16(values.y), kd_to_bf16(values.z), kd_to_bf16(values.w)};
}

KD_INLINE kd_f32x4 kd_load_vec4(kd_view view, int64_t at) {
    if (view.dtype == KD_F32)
        return *(KD_GLOBAL const kd_f32x4 *)(view.data + at * 4);
    return kd_widen_vec4(view.dtype, *(KD_GLOBAL const kd_u16x4 *)(view.data + at * 2));
}

/* An i32 view takes the bits of `values`. */
KD_INLINE void kd_store_vec4(kd_view view, int64_t at, kd_f32x4 values) {
    if (view.element_bytes == 4)
        *(KD_GLOBAL kd_f32x4 *)(view.data + at * 4) = values;
    else
        *(KD_GLOBAL kd_u16x4 *)(view.data + at * 2) = kd_narrow_vec4(view.dtype, values);
}

#endif
