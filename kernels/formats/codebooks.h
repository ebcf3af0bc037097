/* IQ1 to IQ3: an index picks 4 or 8 weights from a codebook that the host brings. Blocks are 256 long, with
 * an f16 scale and an odd integer sub-scale. */
#ifndef KD_FORMATS_CODEBOOKS_H
#define KD_FORMATS_CODEBOOKS_H

#include "formats/group.h"

KD_INLINE uint32_t kd_byte_of(const uint32_t *words, int i) {
    return words[i / 4] >> i % 4 * 8 & 0xff;
}

KD_INLINE void kd_read_entry(const kd_planes *from, uint32_t index, int bytes, uint32_t *codes) {
    kd_read_bytes(from->codebook + index * (uint32_t)bytes, bytes, codes);
}

KD_INLINE float kd_odd_sub_scale(float scale, uint32_t field) {
    return scale * (float)(2 * field + 1);
}

/* Negates those of 8 weights whose bit is set. No entry holds a 0, which would carry. */
KD_INLINE void kd_apply_signs(uint32_t signs, uint32_t *codes) {
    KD_EACH (i, 2) {
        uint32_t ones = (signs >> 4 * i & 15) * 0x204081 & KD_EACH_BYTE(1);
        codes[i] = (codes[i] ^ ((ones << 8) - ones)) + ones;
    }
}

/* The eighth sign makes the count of minuses even. */
KD_INLINE void kd_apply_seven_signs(uint32_t signs, uint32_t *codes) {
    signs &= 127;
    kd_apply_signs(signs | (uint32_t)__builtin_popcount(signs) << 7, codes);
}

/* A word of four times seven signs, below a sub-scale. */
KD_INLINE kd_group kd_with_signs_and_scale(kd_group group, uint32_t word, float scale) {
    KD_EACH (i, 4)
        kd_apply_seven_signs(word >> 7 * i, &group.codes[2 * i]);
    return kd_with_scale(group, kd_odd_sub_scale(scale, word >> 28), 0);
}

KD_INLINE kd_group kd_with_nibble_scales(kd_group group, uint32_t nibbles, float scale) {
    KD_EACH (half, 2)
        group.scale[half] = kd_odd_sub_scale(scale, nibbles >> 4 * half & 15);
    return group;
}

KD_INLINE float kd_block_scale(const kd_planes *from, kd_group_index at) {
    return kd_plane_f16(from, at.number / 8 * 2);
}

KD_INLINE kd_group kd_iq2_xxs_decode(const kd_planes *from, kd_group_index at) {
    kd_packed_group packed = kd_load_shares(from, at, 8, 0);
    kd_group group;
    KD_EACH (i, 4)
        kd_read_entry(from, kd_byte_of(packed.codes, i), 8, &group.codes[2 * i]);
    return kd_with_signs_and_scale(group, packed.codes[1], kd_block_scale(from, at) / 8);
}

/* Nine bits of index and seven of signs. */
KD_INLINE kd_group kd_iq2_xs_decode(const kd_planes *from, kd_group_index at) {
    kd_packed_group packed = kd_load_shares(from, at, 8, 1);
    kd_group group = {0};
    KD_EACH (i, 4) {
        uint32_t field = packed.codes[i / 2] >> i % 2 * 16;
        kd_read_entry(from, field & 511, 8, &group.codes[2 * i]);
        kd_apply_seven_signs(field >> 9, &group.codes[2 * i]);
    }
    return kd_with_nibble_scales(group, packed.extra[0], kd_block_scale(from, at) / 8);
}

/* `extra` has 32 bytes of signs, 8 of the indices' high bits and 8 of sub-scales. */
KD_INLINE kd_group kd_iq2_s_decode(const kd_planes *from, kd_group_index at) {
    const uint32_t extra = at.number / 8 * 48;
    kd_packed_group packed = kd_load_shares(from, at, 4, 0);
    uint32_t signs = kd_plane_word(from, KD_PLANE_EXTRA, extra + 4 * at.within, 4);
    uint32_t high = kd_plane_word(from, KD_PLANE_EXTRA, extra + 32 + at.within, 1);
    uint32_t nibbles = kd_plane_word(from, KD_PLANE_EXTRA, extra + 40 + at.within, 1);
    kd_group group = {0};
    KD_EACH (i, 4) {
        kd_read_entry(from, kd_byte_of(packed.codes, i) | (high >> 2 * i & 3) << 8, 8, &group.codes[2 * i]);
        kd_apply_signs(signs >> 8 * i, &group.codes[2 * i]);
    }
    return kd_with_nibble_scales(group, nibbles, kd_block_scale(from, at) / 8);
}

KD_INLINE kd_group kd_iq3_xxs_decode(const kd_planes *from, kd_group_index at) {
    kd_packed_group packed = kd_load_shares(from, at, 8, 4);
    kd_group group;
    KD_EACH (i, KD_GROUP_WORDS)
        kd_read_entry(from, kd_byte_of(packed.codes, i), 4, &group.codes[i]);
    return kd_with_signs_and_scale(group, packed.extra[0], kd_block_scale(from, at) / 4);
}

/* `extra` has 8 bytes of the indices' high bits, 32 of signs and 4 of sub-scales. */
KD_INLINE kd_group kd_iq3_s_decode(const kd_planes *from, kd_group_index at) {
    const uint32_t extra = at.number / 8 * 44;
    kd_packed_group packed = kd_load_shares(from, at, 8, 0);
    uint32_t high = kd_plane_word(from, KD_PLANE_EXTRA, extra + at.within, 1);
    uint32_t signs = kd_plane_word(from, KD_PLANE_EXTRA, extra + 8 + 4 * at.within, 4);
    uint32_t nibbles = kd_plane_word(from, KD_PLANE_EXTRA, extra + 40, 4);
    kd_group group;
    KD_EACH (i, KD_GROUP_WORDS)
        kd_read_entry(from, kd_byte_of(packed.codes, i) | (high >> i & 1) << 8, 4, &group.codes[i]);
    KD_EACH (i, 4)
        kd_apply_signs(signs >> 8 * i, &group.codes[2 * i]);
    return kd_with_scale(group, kd_odd_sub_scale(kd_block_scale(from, at), nibbles >> 4 * at.within & 15), 0);
}

/* IQ1's entries are -1, 0 or 1, and all move by an eighth, up or `down`. In eighths they are integers. */
KD_INLINE void kd_read_moved_entry(const kd_planes *from, uint32_t index, bool down, uint32_t *codes) {
    kd_read_entry(from, index, 8, codes);
    KD_EACH (i, 2)
        codes[i] = (((codes[i] << 3 & KD_EACH_BYTE(0x78)) ^ KD_EACH_BYTE(0x40)) +
                    (down ? KD_EACH_BYTE(0x3f) : KD_EACH_BYTE(0x41))) ^
                   KD_EACH_BYTE(0x80);
}

/* A group's 16 bits of `extra` are the high 3 bits of each index, the sub-scale and the direction. */
KD_INLINE kd_group kd_iq1_s_decode(const kd_planes *from, kd_group_index at) {
    kd_packed_group packed = kd_load_shares(from, at, 4, 2);
    const uint32_t extra = packed.extra[0];
    kd_group group;
    KD_EACH (i, 4)
        kd_read_moved_entry(from, kd_byte_of(packed.codes, i) | (extra >> 3 * i & 7) << 8, extra >> 15,
                            &group.codes[2 * i]);
    return kd_with_scale(group, kd_odd_sub_scale(kd_block_scale(from, at) / 8, extra >> 12 & 7), 0);
}

/* Each index has a nibble of `extra`: its high bits and its direction. The scales are four times 16 bits,
 * each with four sub-scales below a nibble of the f16. */
KD_INLINE kd_group kd_iq1_m_decode(const kd_planes *from, kd_group_index at) {
    kd_packed_group packed = kd_load_shares(from, at, 4, 2);
    uint32_t words[2];
    kd_read_bytes(from->plane[KD_PLANE_SCALES] + at.number / 8 * 8, 8, words);
    float scale = kd_from_f16((words[0] >> 12 & 0xf) | (words[0] >> 24 & 0xf0) | (words[1] >> 4 & 0xf00) |
                              (words[1] >> 16 & 0xf000));
    uint32_t sub_scales =
        (at.within < 4 ? words[0] : words[1]) >> (at.within / 2 % 2 * 16 + at.within % 2 * 6);
    kd_group group = {0};
    KD_EACH (i, 4) {
        uint32_t nibble = packed.extra[0] >> 4 * i;
        kd_read_moved_entry(from, kd_byte_of(packed.codes, i) | (nibble & 7) << 8, nibble & 8,
                            &group.codes[2 * i]);
    }
    KD_EACH (half, 2)
        group.scale[half] = kd_odd_sub_scale(scale / 8, sub_scales >> 3 * half & 7);
    return group;
}

#endif
