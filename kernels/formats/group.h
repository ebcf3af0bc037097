/* What the formats' decoders are made of. They work on four weights to a word, on any device. */
#ifndef KD_FORMATS_GROUP_H
#define KD_FORMATS_GROUP_H

#include "arch/real.h"
#include "formats/layout.h"

/* Weight i is byte i of the codes, as i8, times scale[i / 16], plus minimum[i / 16]. */
typedef struct kd_group {
    uint32_t codes[KD_GROUP_WORDS];
    float scale[2], minimum[2];
} kd_group;

/* A group's bytes, loaded but not yet waited for. */
typedef struct kd_packed_group {
    uint32_t codes[KD_GROUP_WORDS], extra[2], scales[4];
} kd_packed_group;

/* A group's number counts from the planes' start. `within` is its place in its block of 256, and is given
 * apart because a mainloop rarely changes it. */
typedef struct kd_group_index {
    uint32_t number, within;
} kd_group_index;

#define KD_EACH_BYTE(byte) ((uint32_t)(byte) * 0x01010101u)

/* 1, 2, 4, 8, 16 or 32 bytes, which are aligned to their size or to 16. */
KD_INLINE void kd_read_bytes(KD_GLOBAL const char *from, int bytes, uint32_t *words) {
#if defined(__AMDGPU__) || defined(__NVPTX__)
    if (bytes >= 16) {
        KD_EACH (i, bytes / 4)
            words[i] = ((KD_GLOBAL const kd_i32x4 *)from)[i / 4][i % 4];
    } else if (bytes == 8) {
        kd_i32x2 pair = *(KD_GLOBAL const kd_i32x2 *)from;
        words[0] = pair.x, words[1] = pair.y;
    } else {
        words[0] = bytes == 4   ? *(KD_GLOBAL const uint32_t *)from
                   : bytes == 2 ? *(KD_GLOBAL const uint16_t *)from
                                : (uint8_t)*from;
    }
#else
    words[0] = 0;
    memcpy(words, from, bytes);
#endif
}

/* Up to 4 bytes of a plane. */
KD_INLINE uint32_t kd_plane_word(const kd_planes *from, enum kd_plane which, uint32_t offset, int bytes) {
    uint32_t word;
    kd_read_bytes(from->plane[which] + offset, bytes, &word);
    return word;
}

KD_INLINE float kd_plane_f16(const kd_planes *from, uint32_t offset) {
    return kd_from_f16(kd_plane_word(from, KD_PLANE_SCALES, offset, 2));
}

/* The group's own share of the codes and of `extra`, where they are spread evenly. */
KD_INLINE kd_packed_group kd_load_shares(const kd_planes *from, kd_group_index at, int code_bytes,
                                         int extra_bytes) {
    kd_packed_group packed = {0};
    kd_read_bytes(from->plane[KD_PLANE_CODES] + at.number * (uint32_t)code_bytes, code_bytes, packed.codes);
    if (extra_bytes)
        kd_read_bytes(from->plane[KD_PLANE_EXTRA] + at.number * (uint32_t)extra_bytes, extra_bytes,
                      packed.extra);
    return packed;
}

/* The bit fields of weights 4 * word to 4 * word + 3, each at bit `to` of its byte. */
KD_INLINE uint32_t kd_fields(const uint32_t *plane, int bits, int word, int to) {
    int shift = to - word / bits * bits;
    uint32_t fields = plane[word % bits];
    return (shift >= 0 ? fields << shift : fields >> -shift) & KD_EACH_BYTE(((1 << bits) - 1) << to);
}

/* For bytes below 128. */
KD_INLINE uint32_t kd_subtract_from_bytes(uint32_t bytes, int offset) {
    return (bytes + KD_EACH_BYTE(128 - offset)) ^ KD_EACH_BYTE(128);
}

/* Codes that are a low and a high field, less half their range. They fill the top of each byte, where
 * flipping one bit does the subtraction. Returns the factor that undoes the shift. */
KD_INLINE float kd_centered_codes(kd_packed_group packed, int low_bits, int high_bits, uint32_t *codes) {
    int bits = low_bits + high_bits, top_bits = high_bits ? high_bits : low_bits;
    KD_EACH (i, top_bits)
        (high_bits ? packed.extra : packed.codes)[i] ^= UINT32_MAX / ((1 << top_bits) - 1) << (top_bits - 1);
    KD_EACH (i, KD_GROUP_WORDS)
        codes[i] = kd_fields(packed.codes, low_bits, i, 8 - bits) |
                   (high_bits ? kd_fields(packed.extra, high_bits, i, 8 - high_bits) : 0);
    return 1 / (float)(1 << (8 - bits));
}

KD_INLINE void kd_unsigned_codes(kd_packed_group packed, int low_bits, int high_bits, uint32_t *codes) {
    KD_EACH (i, KD_GROUP_WORDS)
        codes[i] = kd_fields(packed.codes, low_bits, i, 0) |
                   (high_bits ? kd_fields(packed.extra, high_bits, i, low_bits) : 0);
}

KD_INLINE kd_group kd_with_scale(kd_group group, float scale, float minimum) {
    group.scale[0] = group.scale[1] = scale;
    group.minimum[0] = group.minimum[1] = minimum;
    return group;
}

KD_INLINE float kd_weight_of(const kd_group *group, int i) {
    return __builtin_fmaf((int8_t)(group->codes[i / 4] >> i % 4 * 8), group->scale[i / 16],
                          group->minimum[i / 16]);
}

#endif
