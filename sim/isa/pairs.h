// Eight lanes of paired 16-bit multiplies: the core of the int8 dot products and matrix instructions.
#ifndef SIM_PAIRS_H
#define SIM_PAIRS_H

#include "isa/numbers.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

enum { OCTET = 8, BOTH_SIGNED = 3 };

typedef uint32_t octet __attribute__((vector_size(32), may_alias, aligned(4)));
typedef int32_t signed_octet __attribute__((vector_size(32)));
typedef int16_t signed_halves __attribute__((vector_size(32)));
typedef uint16_t halves __attribute__((vector_size(32)));

// Widens bytes 1 and 3 of each lane to 16 bits.
SIM_INLINE octet odd_bytes(octet x, bool is_signed) {
    return (octet)((signed_halves)x >> 8) & (is_signed ? UINT32_MAX : 0x00ff00ffU);
}

SIM_INLINE octet even_bytes(octet x, bool is_signed) {
    return odd_bytes((octet)((halves)x << 8), is_signed);
}

SIM_INLINE octet multiply_pairs(octet a, octet b) {
#ifdef __AVX2__
    return (octet)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#else
    return (octet)((((signed_octet)(a << 16) >> 16) * ((signed_octet)(b << 16) >> 16)) +
                   (((signed_octet)a >> 16) * ((signed_octet)b >> 16)));
#endif
}

#endif
