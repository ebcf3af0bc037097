/* Intel AMX: eight tile registers, here each of 16 rows of 64 bytes. A tile's number must be a literal.
 *
 * This is assembly because gcc's intrinsics do not tell the compiler which memory they read. */
#ifndef KD_ARCH_CPU_AMX_H
#define KD_ARCH_CPU_AMX_H

#include "arch/convert.h"

enum { KD_AMX_TILES = 8, KD_AMX_ROWS = 16, KD_AMX_ROW_BYTES = 64 };

/* As ldtilecfg reads it. */
typedef struct kd_amx_config {
    _Alignas(64) uint8_t palette; /* 0 while the tiles are not in use */
    uint8_t start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} kd_amx_config;

#ifdef KD_AMX_EMULATION
#include KD_AMX_EMULATION
#else

#define KD_AMX_LOAD(instruction, tile, from, pitch) \
    __asm__ volatile(instruction " (%0,%1,1), %%tmm" #tile : : "r"(from), "r"((int64_t)(pitch)) : "memory")

#define kd_amx_load(tile, from, pitch) KD_AMX_LOAD("tileloadd", tile, from, pitch)

/* For data that should not push other data out of the first-level cache. */
#define kd_amx_stream(tile, from, pitch) KD_AMX_LOAD("tileloaddt1", tile, from, pitch)

#define kd_amx_store(tile, to, pitch) \
    __asm__ volatile("tilestored %%tmm" #tile ", (%0,%1,1)" : : "r"(to), "r"((int64_t)(pitch)) : "memory")

#define kd_amx_zero(tile) __asm__ volatile("tilezero %%tmm" #tile : :)

/* acc[i][j] += the products of the i8 in word k of row i of `left` and in word j of row k of `right`, for all
 * k. */
#define kd_amx_mma(acc, left, right) \
    __asm__ volatile("tdpbssd %%tmm" #right ", %%tmm" #left ", %%tmm" #acc : :)

KD_INLINE void kd_amx_get_config(kd_amx_config *config) {
    __asm__ volatile("sttilecfg %0" : "=m"(*config));
}

/* Zeroes the tiles. Palette 0 releases them, as tilerelease does. */
KD_INLINE void kd_amx_set_config(const kd_amx_config *config) {
    __asm__ volatile("ldtilecfg %0" : : "m"(*config));
}

#endif

/* No function has to preserve the tiles' contents, but libraries configure a thread's tiles once and count on
 * that. So this saves the configuration, which kd_amx_set_config must restore. */
KD_INLINE void kd_amx_enter(kd_amx_config *hosts) {
    static const kd_amx_config whole_tiles = {.palette = 1,
                                              .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64},
                                              .rows = {16, 16, 16, 16, 16, 16, 16, 16}};
    kd_amx_get_config(hosts);
    kd_amx_set_config(&whole_tiles);
}

#endif
