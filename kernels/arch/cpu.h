/* The vector layer under every CPU kernel. The build compiles each kernel once per instruction set, and
 * KD_ISA(name) keeps the copies apart. Arithmetic uses C's operators; each set's header adds the rest, which
 * cpu_generic.h documents. Lane by lane, all sets give the same bits. */
#ifndef KD_ARCH_CPU_H
#define KD_ARCH_CPU_H

#include "arch/convert.h"

#include <stdbool.h>
#include <string.h>

#if defined(KD_CPU_AVX512_VNNI)
#define KD_ISA(name) name##_avx512_vnni
#define KD_LANES 16
#elif defined(KD_CPU_AVX512)
#define KD_ISA(name) name##_avx512
#define KD_LANES 16
#elif defined(KD_CPU_AVX2)
#define KD_ISA(name) name##_avx2
#define KD_LANES 8
#else
#define KD_ISA(name) name##_generic
#define KD_LANES 4
#endif

#define KD_UNROLL _Pragma("GCC unroll 16")
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares its argument
#define KD_UNROLLED_FOR(i, count) _Pragma("GCC unroll 16") for (int i = 0; (i) < (count); (i)++)
#define KD_EACH KD_UNROLLED_FOR
#define KD_ROLLED _Pragma("GCC unroll 1")

enum { KD_VECTOR_BYTES = 4 * KD_LANES, KD_CACHE_LINE = 64 };

typedef float kd_floats __attribute__((vector_size(KD_VECTOR_BYTES)));
typedef double kd_doubles __attribute__((vector_size(KD_VECTOR_BYTES)));
typedef int32_t kd_ints __attribute__((vector_size(KD_VECTOR_BYTES)));
typedef uint32_t kd_words __attribute__((vector_size(KD_VECTOR_BYTES))); /* integers that may wrap */
typedef int16_t kd_shorts __attribute__((vector_size(KD_VECTOR_BYTES)));
typedef uint16_t kd_ushorts __attribute__((vector_size(KD_VECTOR_BYTES)));
typedef int8_t kd_signed_bytes __attribute__((vector_size(KD_VECTOR_BYTES)));
typedef uint8_t kd_bytes __attribute__((vector_size(KD_VECTOR_BYTES)));
typedef uint16_t kd_halves __attribute__((vector_size(KD_VECTOR_BYTES / 2))); /* a lane each */

/* Loads and stores need no alignment. */
#define KD_VECTOR_ACCESS(type)                                  \
    KD_INLINE kd_##type kd_load_##type(const void *from) {      \
        kd_##type value;                                        \
        memcpy(&value, from, sizeof value);                     \
        return value;                                           \
    }                                                           \
    KD_INLINE void kd_store_##type(void *to, kd_##type value) { \
        memcpy(to, &value, sizeof value);                       \
    }

KD_VECTOR_ACCESS(floats)
KD_VECTOR_ACCESS(doubles)
KD_VECTOR_ACCESS(words)
KD_VECTOR_ACCESS(halves)

/* Each takes a scalar or a vector. */
#define kd_floats_of(x) ((x) - (kd_floats){0})
#define kd_words_of(x) ((uint32_t)(x) + (kd_words){0})

#if KD_LANES == 16
#include "arch/cpu_avx512.h"
#elif defined(KD_CPU_AVX2)
#include "arch/cpu_avx2.h"
#else
#include "arch/cpu_generic.h"
#endif

/* `test` is a comparison of vectors. */
KD_INLINE kd_floats kd_select(kd_ints test, kd_floats yes, kd_floats no) {
    return (kd_floats)((test & (kd_ints)yes) | (~test & (kd_ints)no));
}

/* As in gpu.h, on one word. */
KD_INLINE void kd_lookup_nibbles(uint32_t nibbles, const uint32_t table[4], uint32_t *low, uint32_t *high) {
    *low = *high = 0;
    KD_EACH (i, 4) {
        *low |= (uint32_t)((const uint8_t *)table)[nibbles >> 8 * i & 15] << 8 * i;
        *high |= (uint32_t)((const uint8_t *)table)[nibbles >> (8 * i + 4) & 15] << 8 * i;
    }
}

KD_INLINE kd_ints kd_lane_numbers(void) {
    kd_ints lanes;
    KD_UNROLLED_FOR (lane, KD_LANES)
        lanes[lane] = lane;
    return lanes;
}

KD_INLINE kd_floats kd_floats_from_words(kd_words value) {
    return __builtin_convertvector((kd_ints)value, kd_floats);
}

/* These bring a line towards the second-level cache, and the first. The address may lie outside any
 * object. */
KD_INLINE void kd_prefetch(const void *base, int64_t bytes) {
    __builtin_prefetch((const void *)((uintptr_t)base + bytes), 0, 2); // NOLINT(performance-no-int-to-ptr)
}

KD_INLINE void kd_prefetch_near(const void *base, int64_t bytes) {
    __builtin_prefetch((const void *)((uintptr_t)base + bytes), 0, 3); // NOLINT(performance-no-int-to-ptr)
}

#endif
