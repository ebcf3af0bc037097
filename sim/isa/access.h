// What global and LDS instructions share: their data types, and moving one lane's data.
#ifndef SIM_ACCESS_H
#define SIM_ACCESS_H

#include "isa/decode.h"
#include "isa/numbers.h"
#include "machine/wave.h"

// These read what follows the verb in a mnemonic, such as "ubyte_d16_hi", or "max_i32" for an atomic.
bool sim_parse_data_type(sim_syntax *suffix, sim_access *access);
bool sim_parse_atomic(const sim_syntax *suffix, sim_access *access);

// Updates memory, and gives the lane the old value if the step has a destination.
void sim_atomic_lane(sim_wave *wave, const sim_step *step, size_t lane, uint8_t *memory,
                     const sim_operand *data);

// Runs `statement` with `bytes` as a constant, so that the inline functions below become plain moves.
#define SIM_WITH_WIDTH(width, statement) \
    switch (width) {                     \
        SIM_WIDTH_CASE(1, statement)     \
        SIM_WIDTH_CASE(2, statement)     \
        SIM_WIDTH_CASE(4, statement)     \
        SIM_WIDTH_CASE(8, statement)     \
        SIM_WIDTH_CASE(12, statement)    \
        SIM_WIDTH_CASE(16, statement)    \
    default: break;                      \
    }
#define SIM_WIDTH_CASE(width, statement) \
    case width: {                        \
        const unsigned bytes = width;    \
        statement;                       \
        break;                           \
    }

// `cell` is the lane's place in the first register. With SRAM ECC, a d16 load clears the other half.
SIM_INLINE void sim_load_lane(uint32_t *cell, const uint8_t *memory, unsigned bytes, sim_access access,
                              bool has_sram_ecc) {
#pragma GCC unroll 4
    for (size_t i = 0; i < bytes / 4; i++)
        memcpy(&cell[i * SIM_LANES], memory + (4 * i), 4);
    if (bytes >= 4)
        return;
    uint32_t value = 0;
    memcpy(&value, memory, bytes % 4);
    if (access.is_signed)
        value = (uint32_t)signed_field((int32_t)value, 0, 8 * bytes);
    const uint32_t old = has_sram_ecc ? 0 : *cell;
    if (access.half == SIM_WHOLE)
        *cell = value;
    else
        *cell = access.half == SIM_HIGH_HALF ? pack16(old, value) : pack16(value, old >> 16);
}

// Four neighbouring lanes' 16-byte loads at once, as a transposition. GEMM kernels spend their time here.
SIM_INLINE void sim_load_four_lanes(uint32_t *cell, const uint8_t *const memory[4]) {
    typedef uint32_t quad __attribute__((vector_size(16), may_alias, aligned(1)));
#pragma GCC unroll 2
    for (size_t half = 0; half < 2; half++) {
        const quad a = *(const quad *)memory[0], b = *(const quad *)memory[1];
        const quad c = *(const quad *)memory[2], d = *(const quad *)memory[3];
        const quad ab =
            half ? __builtin_shufflevector(a, b, 2, 6, 3, 7) : __builtin_shufflevector(a, b, 0, 4, 1, 5);
        const quad cd =
            half ? __builtin_shufflevector(c, d, 2, 6, 3, 7) : __builtin_shufflevector(c, d, 0, 4, 1, 5);
        *(quad *)&cell[2 * half * SIM_LANES] = __builtin_shufflevector(ab, cd, 0, 1, 4, 5);
        *(quad *)&cell[(2 * half + 1) * SIM_LANES] = __builtin_shufflevector(ab, cd, 2, 3, 6, 7);
    }
}

SIM_INLINE void sim_store_lane(uint8_t *memory, const uint32_t *cell, unsigned bytes, sim_access access) {
#pragma GCC unroll 4
    for (size_t i = 0; i < bytes / 4; i++)
        memcpy(memory + (4 * i), &cell[i * SIM_LANES], 4);
    if (bytes < 4)
        memcpy(memory, &(uint32_t){access.half == SIM_HIGH_HALF ? *cell >> 16 : *cell}, bytes % 4);
}

#endif
