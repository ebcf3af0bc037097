/* Q2_K to Q6_K: a block of 256 has an f16 scale, which multiplies an integer sub-scale for each 16 or 32
 * weights. Minimums are built the same way, and subtracted. */
#ifndef KD_FORMATS_K_QUANTS_H
#define KD_FORMATS_K_QUANTS_H

#include "formats/group.h"

/* `extra` has a byte for each 16 weights: the sub-scale, and above it the sub-minimum. */
KD_INLINE kd_group kd_q2_k_decode(const kd_planes *from, kd_group_index at) {
    kd_packed_group packed = kd_load_shares(from, at, 8, 2);
    uint32_t supers = kd_plane_word(from, KD_PLANE_SCALES, at.number / 8 * 4, 4);
    kd_group group;
    kd_unsigned_codes(packed, 2, 0, group.codes);
    KD_EACH (half, 2) {
        group.scale[half] = kd_from_f16(supers) * (float)(packed.extra[0] >> 8 * half & 15);
        group.minimum[half] = -kd_from_f16(supers >> 16) * (float)(packed.extra[0] >> (8 * half + 4) & 15);
    }
    return group;
}

/* Sub-scales have 6 bits, plus 32: 8 bytes hold their low nibbles, and 4 their high bits. */
KD_INLINE kd_group kd_q3_k_decode(const kd_planes *from, kd_group_index at) {
    const uint32_t header = at.number / 8 * 14;
    uint32_t low = kd_plane_word(from, KD_PLANE_SCALES, header + at.within % 4 * 2, 2) >> at.within / 4 * 4;
    uint32_t high =
        kd_plane_word(from, KD_PLANE_SCALES, header + 8 + at.within % 2 * 2, 2) >> at.within / 2 * 2;
    uint32_t both = (low & 0x0f0f) | (high & 0x0303) << 4;
    kd_group group = {0};
    float scale = kd_centered_codes(kd_load_shares(from, at, 8, 4), 2, 1, group.codes) *
                  kd_plane_f16(from, header + 12);
    KD_EACH (half, 2)
        group.scale[half] = scale * ((float)(both >> 8 * half & 0xff) - 32);
    return group;
}

KD_INLINE kd_packed_group kd_load_with_header(const kd_planes *from, kd_group_index at, int extra_bytes,
                                              int header_bytes) {
    kd_packed_group packed = kd_load_shares(from, at, 16, extra_bytes);
    kd_read_bytes(from->plane[KD_PLANE_SCALES] + at.number / 8 * (uint32_t)header_bytes, header_bytes,
                  packed.scales);
    return packed;
}

/* After the two f16 come 6-bit sub-scales and sub-minimums. Those of the first four groups have a byte each.
 * The others have a nibble in the last word, and their high bits on top of those bytes. */
KD_INLINE kd_group kd_unpack_sub_blocks(kd_packed_group packed, kd_group_index at, int high_bits) {
    const uint32_t byte = at.within % 4 * 8, *header = packed.scales;
    const bool late = at.within >= 4;
    const uint32_t low = late ? 15 : 63, high = 63 - low, sub_scales = header[1] >> byte,
                   sub_minimums = header[2] >> byte;
    const uint32_t nibbles = header[3] >> byte, high_nibble = nibbles >> 4;
    const uint32_t scale = ((late ? nibbles : sub_scales) & low) | (sub_scales >> 2 & high);
    const uint32_t minimum = ((late ? high_nibble : sub_minimums) & low) | (sub_minimums >> 2 & high);
    kd_group group;
    kd_unsigned_codes(packed, 4, high_bits, group.codes);
    return kd_with_scale(group, kd_from_f16(header[0]) * (float)scale,
                         -kd_from_f16(header[0] >> 16) * (float)minimum);
}

#define kd_q4_k_load(from, at) kd_load_with_header(from, at, 0, 16)
#define kd_q4_k_unpack(packed, at) kd_unpack_sub_blocks(packed, at, 0)
#define kd_q5_k_load(from, at) kd_load_with_header(from, at, 4, 16)
#define kd_q5_k_unpack(packed, at) kd_unpack_sub_blocks(packed, at, 1)

/* 16 sub-scales of i8, and then the scale. */
KD_INLINE kd_packed_group kd_q6_k_load(const kd_planes *from, kd_group_index at) {
    kd_packed_group packed = kd_load_shares(from, at, 16, 8);
    packed.scales[0] = kd_plane_word(from, KD_PLANE_SCALES, at.number / 8 * 18 + 2 * at.within, 2);
    packed.scales[1] = kd_plane_word(from, KD_PLANE_SCALES, at.number / 8 * 18 + 16, 2);
    return packed;
}

KD_INLINE kd_group kd_q6_k_unpack(kd_packed_group packed, kd_group_index at) {
    (void)at;
    kd_group group = {0};
    float scale = kd_centered_codes(packed, 4, 2, group.codes) * kd_from_f16(packed.scales[1]);
    KD_EACH (half, 2)
        group.scale[half] = scale * (float)(int8_t)(packed.scales[0] >> 8 * half);
    return group;
}

#endif
