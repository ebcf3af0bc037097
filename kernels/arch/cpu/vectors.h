/* Moves vectors of floats from and to dense memory of any element type. */
#ifndef KD_ARCH_CPU_VECTORS_H
#define KD_ARCH_CPU_VECTORS_H

#include "arch/real.h"

/* Each takes `count` vectors, a constant, so that one test of the type serves them all. */
KD_INLINE void kd_load_vectors(kd_floats *to, int count, const char *from, int32_t dtype) {
    if (dtype == KD_F32) {
        KD_UNROLL
        for (int i = 0; i < count; i++)
            to[i] = kd_load_floats(from + i * sizeof(kd_floats));
    } else if (dtype == KD_F16) {
        KD_UNROLL
        for (int i = 0; i < count; i++)
            to[i] = kd_floats_from_f16(kd_load_halves(from + i * sizeof(kd_halves)));
    } else {
        KD_UNROLL
        for (int i = 0; i < count; i++)
            to[i] = (kd_floats)(kd_widen(kd_load_halves(from + i * sizeof(kd_halves))) << 16);
    }
}

KD_INLINE kd_halves kd_floats_to_bf16(kd_floats x) {
    kd_words bits = (kd_words)x, rounded = bits + 0x7fff + (bits >> 16 & 1);
    return kd_narrow((kd_words)kd_select(kd_is_nan(x), (kd_floats)(bits | 0x400000), (kd_floats)rounded) >>
                     16);
}

/* As kd_to_i8. */
KD_INLINE void kd_store_i8(char *to, kd_floats x) {
    kd_floats code = kd_select(kd_is_nan(x), kd_floats_of(0), kd_clamp(kd_rint(x), -128, 127));
    kd_store_codes((int8_t *)to, __builtin_convertvector(code, kd_ints));
}

KD_INLINE void kd_put_halves(char *to, kd_halves x, bool stream) {
    if (stream)
        kd_stream_halves(to, x);
    else
        kd_store_halves(to, x);
}

/* To a floating type. Streaming needs an aligned address. */
KD_INLINE void kd_store_vectors(const kd_floats *from, int count, char *to, int32_t dtype, bool stream) {
    if (dtype == KD_F32 && stream) {
        KD_UNROLL
        for (int i = 0; i < count; i++)
            kd_stream_floats(to + i * sizeof(kd_floats), from[i]);
    } else if (dtype == KD_F32) {
        KD_UNROLL
        for (int i = 0; i < count; i++)
            kd_store_floats(to + i * sizeof(kd_floats), from[i]);
    } else if (dtype == KD_F16) {
        KD_UNROLL
        for (int i = 0; i < count; i++)
            kd_put_halves(to + i * sizeof(kd_halves), kd_floats_to_f16(from[i]), stream);
    } else {
        KD_UNROLL
        for (int i = 0; i < count; i++)
            kd_put_halves(to + i * sizeof(kd_halves), kd_floats_to_bf16(from[i]), stream);
    }
}

/* `count` elements, `stride` elements apart. */
typedef struct kd_run {
    kd_view view;
    int64_t stride;
    int count;
} kd_run;

KD_INLINE kd_run kd_run_at(kd_view view, int64_t at, int64_t stride, int count) {
    view.data += at * view.element_bytes;
    return (kd_run){view, stride, count};
}

#define kd_gather KD_ISA(kd_gather)
#define kd_scatter KD_ISA(kd_scatter)

/* A run is of a floating type or i8. */
void kd_gather(const kd_run *run, float *to);
void kd_scatter(const kd_run *run, const float *from);

#endif
