#include "isa/pairs.h"
#include "machine/wave.h"

SIM_INLINE uint32_t funnel(uint32_t high, uint32_t low, uint32_t shift) {
    return low >> shift | high << 1 << (31 - shift);
}

// Selectors 0-7 are bytes of {high, low}, 8-11 the signs of its halves, 12 zero, and the rest 0xff.
SIM_INLINE uint32_t select_byte(uint32_t high, uint32_t low, uint32_t selector) {
    const uint32_t byte = (selector & 4 ? high : low) >> (selector % 4 * 8) & 255;
    const uint32_t sign = ((selector & 2 ? high : low) >> (15 + (selector % 2 * 16)) & 1) * 255;
    const uint32_t fixed = selector == 12 ? 0 : 255;
    const uint32_t special = selector < 12 ? sign : fixed;
    return selector < 8 ? byte : special;
}

SIM_INLINE uint32_t permute_bytes(uint32_t high, uint32_t low, uint32_t selectors) {
    return select_byte(high, low, selectors & 255) | select_byte(high, low, selectors >> 8 & 255) << 8 |
           select_byte(high, low, selectors >> 16 & 255) << 16 |
           select_byte(high, low, selectors >> 24) << 24;
}

SIM_INLINE uint32_t truth_table(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
    uint32_t result = 0;
    for (unsigned entry = 0; entry < 8; entry++)
        result |= (entry & 4 ? a : ~a) & (entry & 2 ? b : ~b) & (entry & 1 ? c : ~c) & -(table >> entry & 1);
    return result;
}

// Bit 64 of the 65-bit sum.
SIM_INLINE bool sum_is_negative(int64_t a, int64_t b) {
    return (a >> 1) + (b >> 1) + (a & b & 1) < 0;
}

SIM_INLINE uint32_t saturate_byte(int32_t value, int32_t lowest) {
    return (uint32_t)CLAMP(value, lowest, lowest + 255) & 255;
}

SIM_INLINE uint32_t element(uint32_t packed, unsigned first, unsigned width, bool is_signed) {
    return is_signed ? (uint32_t)signed_field((int32_t)packed, first, width)
                     : unsigned_field(packed, first, width);
}

SIM_INLINE uint32_t distances(uint32_t a, uint32_t b, unsigned width) {
    uint32_t sum = 0;
#pragma GCC unroll 4
    for (unsigned first = 0; first < 32; first += width) {
        const uint32_t x = element(a, first, width, false), y = element(b, first, width, false);
        sum += MAX(x, y) - MIN(x, y);
    }
    return sum;
}

SIM_INLINE int32_t dot(uint32_t a, uint32_t b, unsigned width, uint32_t signs) {
    uint32_t sum = 0;
    for (unsigned first = 0; first < 32; first += width)
        sum += element(a, first, width, signs & 1) * element(b, first, width, signs & 2);
    return (int32_t)sum;
}

SIM_INLINE void dot4(const sim_wave *wave, uint32_t *d, const uint32_t *as, const uint32_t *bs,
                     const uint32_t *cs, uint32_t signs) {
    for (size_t i = 0, lanes = wave->lanes; i < lanes; i += OCTET) {
        const octet a = *(const octet *)(as + i);
        const octet b = *(const octet *)(bs + i);
        *(octet *)(d + i) = *(const octet *)(cs + i) +
                            multiply_pairs(even_bytes(a, signs & 1), even_bytes(b, signs & 2)) +
                            multiply_pairs(odd_bytes(a, signs & 1), odd_bytes(b, signs & 2));
    }
}

#define SIM_TABLE "isa/vector_int.def"
#define SIM_TABLE_NAME sim_integer_rows
#include "isa/rows.h"
