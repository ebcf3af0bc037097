/* IQ4_NL, IQ4_XS, MXFP4 and NVFP4: a nibble picks one of 16 values, which fit four registers. */
#ifndef KD_FORMATS_LOOKUP_H
#define KD_FORMATS_LOOKUP_H

#include "formats/k_quants.h"
#include "formats/linear.h"

#define KD_I8X4(a, b, c, d) \
    ((uint8_t)(a) | (uint8_t)(b) << 8 | (uint8_t)(c) << 16 | (uint32_t)(uint8_t)(d) << 24)
#define KD_IQ4_VALUES                                                                    \
    {KD_I8X4(-127, -104, -83, -65), KD_I8X4(-49, -35, -22, -10), KD_I8X4(1, 13, 25, 38), \
     KD_I8X4(53, 69, 89, 113)}
/* Twice E2M1's, which makes them integers. */
#define KD_FP4_VALUES \
    {KD_I8X4(0, 1, 2, 3), KD_I8X4(4, 6, 8, 12), KD_I8X4(0, -1, -2, -3), KD_I8X4(-4, -6, -8, -12)}

KD_INLINE kd_group kd_look_up(kd_packed_group packed, bool fp4, float scale) {
    const uint32_t iq4_values[] = KD_IQ4_VALUES, fp4_values[] = KD_FP4_VALUES;
    kd_group group;
    KD_EACH (i, 4)
        kd_lookup_nibbles(packed.codes[i], fp4 ? fp4_values : iq4_values, &group.codes[i],
                          &group.codes[i + 4]);
    return kd_with_scale(group, scale, 0);
}

KD_INLINE kd_group kd_iq4_nl_decode(const kd_planes *from, kd_group_index at) {
    kd_packed_group packed = kd_load_block(from, at, 16, 0, 2);
    return kd_look_up(packed, false, kd_from_f16(packed.scales[0]));
}

#define kd_iq4_xs_load(from, at) kd_load_with_header(from, at, 0, 8)

/* After the f16 scale come the high bits of the sub-scales, and then their low nibbles. They are plus 32. */
KD_INLINE kd_group kd_iq4_xs_unpack(kd_packed_group packed, kd_group_index at) {
    uint32_t sub_scale =
        (packed.scales[1] >> 4 * at.within & 15) | (packed.scales[0] >> (12 + 2 * at.within) & 0x30);
    return kd_look_up(packed, false, kd_from_f16(packed.scales[0]) * ((float)sub_scale - 32));
}

#define kd_mxfp4_load(from, at) kd_load_block(from, at, 16, 0, 1)

/* The scale is 2^(byte - 127). Its half is subnormal for the two lowest. */
KD_INLINE kd_group kd_mxfp4_unpack(kd_packed_group packed, kd_group_index at) {
    (void)at;
    uint32_t exponent = packed.scales[0];
    return kd_look_up(packed, true, kd_float_of(exponent < 2 ? 0x200000u << exponent : (exponent - 1) << 23));
}

/* Each 16 weights have an unsigned E4M3 scale. Placed in an f16 it is 256 times too small. ggml takes its NaN
 * for 0. */
KD_INLINE kd_group kd_nvfp4_decode(const kd_planes *from, kd_group_index at) {
    kd_packed_group packed = kd_load_block(from, at, 16, 0, 2);
    kd_group group = kd_look_up(packed, true, 0);
    KD_EACH (half, 2) {
        uint32_t byte = packed.scales[0] >> 8 * half & 0xff;
        group.scale[half] = byte == 0x7f ? 0 : kd_from_f16((byte & 0x7f) << 7) * 128;
    }
    return group;
}

#endif
