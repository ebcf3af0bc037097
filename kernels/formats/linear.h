/* Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q1_0, Q2_0 and the ternary formats: an f16 scale for a block, and in the _1
 * formats an f16 minimum. */
#ifndef KD_FORMATS_LINEAR_H
#define KD_FORMATS_LINEAR_H

#include "formats/group.h"

/* For blocks of 32. */
KD_INLINE kd_packed_group kd_load_block(const kd_planes *from, kd_group_index at, int code_bytes,
                                        int extra_bytes, int scale_bytes) {
    kd_packed_group packed = kd_load_shares(from, at, code_bytes, extra_bytes);
    packed.scales[0] = kd_plane_word(from, KD_PLANE_SCALES, at.number * scale_bytes, scale_bytes);
    return packed;
}

KD_INLINE kd_group kd_unpack_centered(kd_packed_group packed, int high_bits) {
    kd_group group;
    float unit = kd_centered_codes(packed, 4, high_bits, group.codes);
    return kd_with_scale(group, kd_from_f16(packed.scales[0]) * unit, 0);
}

KD_INLINE kd_group kd_unpack_with_minimum(kd_packed_group packed, int high_bits) {
    kd_group group;
    kd_unsigned_codes(packed, 4, high_bits, group.codes);
    return kd_with_scale(group, kd_from_f16(packed.scales[0]), kd_from_f16(packed.scales[0] >> 16));
}

#define kd_q8_0_load(from, at) kd_load_block(from, at, 32, 0, 2)

KD_INLINE kd_group kd_q8_0_unpack(kd_packed_group packed, kd_group_index at) {
    (void)at;
    kd_group group;
    KD_EACH (i, KD_GROUP_WORDS)
        group.codes[i] = packed.codes[i];
    return kd_with_scale(group, kd_from_f16(packed.scales[0]), 0);
}

#define kd_q4_0_load(from, at) kd_load_block(from, at, 16, 0, 2)
#define kd_q4_0_unpack(packed, at) kd_unpack_centered(packed, 0)
#define kd_q5_0_decode(from, at) kd_unpack_centered(kd_load_block(from, at, 16, 4, 2), 1)
#define kd_q4_1_decode(from, at) kd_unpack_with_minimum(kd_load_block(from, at, 16, 0, 4), 0)
#define kd_q5_1_decode(from, at) kd_unpack_with_minimum(kd_load_block(from, at, 16, 4, 4), 1)

/* A set bit is 1, and a clear one -1. */
KD_INLINE kd_group kd_q1_0_decode(const kd_planes *from, kd_group_index at) {
    kd_packed_group packed = kd_load_shares(from, at, 4, 0);
    kd_group group;
    KD_EACH (i, KD_GROUP_WORDS)
        group.codes[i] = kd_fields(packed.codes, 1, i, 7) ^ KD_EACH_BYTE(-64 & 0xff);
    return kd_with_scale(group, kd_plane_f16(from, at.number / 4 * 2) / 64, 0);
}

/* Fields of two bits, less 1. */
KD_INLINE kd_group kd_decode_two_bits(const kd_planes *from, kd_group_index at, uint32_t groups) {
    kd_packed_group packed = kd_load_shares(from, at, 8, 0);
    kd_group group;
    KD_EACH (i, KD_GROUP_WORDS)
        group.codes[i] = kd_subtract_from_bytes(kd_fields(packed.codes, 2, i, 0), 1);
    return kd_with_scale(group, kd_plane_f16(from, at.number / groups * 2), 0);
}

#define kd_q2_0_decode(from, at) kd_decode_two_bits(from, at, 2)
#define kd_tq2_0_decode(from, at) kd_decode_two_bits(from, at, 8)

/* A byte is a fraction with five digits in base 3; a power of 3 brings one to the front. 32 bytes hold the
 * first 160 weights, 16 the next 80, and 4 the rest. */
KD_INLINE kd_group kd_tq1_0_decode(const kd_planes *from, kd_group_index at) {
    const uint32_t pairs = 0x00ff00ff, block = at.number / 8;
    kd_group group;
    KD_EACH (i, KD_GROUP_WORDS) {
        uint32_t run = 2 * at.within + i / 4; /* of 16 weights */
        uint32_t offset = run < 10 ? 4 * i : run < 15 ? 32 + i % 4 * 4 : 48;
        uint32_t digit = run < 10 ? at.within : run < 15 ? run - 10 : i % 4U;
        uint32_t power = digit == 4 ? 81 : 0x1b090301 >> 8 * digit & 0xff;
        uint32_t bytes = kd_plane_word(from, KD_PLANE_CODES, block * 52 + offset, 4);
        uint32_t even = ((bytes & pairs) * power & pairs) * 3,
                 odd = ((bytes >> 8 & pairs) * power & pairs) * 3;
        group.codes[i] = kd_subtract_from_bytes((even >> 8 & pairs) | (odd & ~pairs), 1);
    }
    return kd_with_scale(group, kd_plane_f16(from, block * 2), 0);
}

#endif
