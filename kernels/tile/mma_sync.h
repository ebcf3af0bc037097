/* Int8 MMA by a warp on sm_80 and later, from rows that lie `pitch` bytes apart in shared memory. Weights
 * stay packed there. b is the instruction's rows and a its columns, which come in steps of 8: a few tokens
 * waste little. */
#ifndef KD_TILE_MMA_SYNC_H
#define KD_TILE_MMA_SYNC_H

#include "arch/nvidia_matrix.h"
#include "formats/formats.h"
#include "tile/shape.h"

/* 16 rows of one block of weights, of 8 or 4 bits. */
KD_INLINE kd_i32x4 kd_sync_b_fragment(enum kd_format format, KD_LOCAL const char *rows, int pitch,
                                      uint32_t block) {
    uint32_t row = kd_address_of(rows) + kd_lane() % 16 * pitch;
    if (kd_weights_per_byte(format) == 1)
        return kd_ldmatrix_x4(row + block * KD_MMA_K + kd_lane() / 16 * 16);
    kd_i32x2 packed = kd_ldmatrix_x2(row + block * KD_MMA_K / 2);
    return (kd_i32x4){kd_unpack_word(format, packed.x, 0), kd_unpack_word(format, packed.y, 0),
                      kd_unpack_word(format, packed.x, 1), kd_unpack_word(format, packed.y, 1)};
}

/* 8 rows of one block of a, in the order of those weights. */
KD_INLINE kd_i32x2 kd_sync_a_fragment(enum kd_format format, KD_LOCAL const char *rows, int pitch,
                                      uint32_t block) {
    rows += block * KD_MMA_K;
    if (kd_weights_per_byte(format) == 1)
        return kd_ldmatrix_x2(kd_address_of(rows) + kd_lane() % 8 * pitch + kd_lane() / 8 % 2 * 16);
    kd_i32x2 bytes = *(KD_LOCAL const kd_i32x2 *)(rows + kd_lane() / 4 * pitch + kd_lane() % 4 * 8);
    int32_t words[] = {bytes.x, bytes.y};
    return (kd_i32x2){kd_match_word(format, words, 0), kd_match_word(format, words, 1)};
}

/* Adds one scaled block to the bits of floats. The MMA starts from the bits of a magic number, whose last
 * place undoes kd_unpack_shift; converting its result to float is then a subtraction. */
KD_INLINE kd_i32x4 kd_mma_sync_scaled(enum kd_format format, kd_i32x4 b, kd_i32x2 a, kd_f32x2 b_scales,
                                      kd_f32x2 a_scales, kd_i32x4 acc) {
    float magic = 0x1.8p23f / (float)(1 << kd_unpack_shift(format));
    kd_f32x4 block = (kd_f32x4)kd_mma_sync(b, a, (int32_t)kd_bits_of(magic)) - magic;
    return (kd_i32x4)__builtin_elementwise_fma(block * a_scales.xyxy, b_scales.xxyy, (kd_f32x4)acc);
}

#endif
