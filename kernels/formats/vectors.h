/* Unpacks block formats on the CPU's vector units, a run of KD_LANES groups at a time. Each lane takes a
 * group, so these are the steps of the formats' own headers, which explain the bytes. A run is whole blocks.
 */
#ifndef KD_FORMATS_VECTORS_H
#define KD_FORMATS_VECTORS_H

#include "formats/blocks.h"

/* As kd_group, but the codes may be in another form. Without KD_HALVES only the first scale and minimum are
 * set. */
typedef struct kd_groups {
    kd_words codes[KD_GROUP_WORDS];
    kd_floats scale[2], minimum[2];
} kd_groups;

/* Into how many parts, each with its own scale, a group falls. */
KD_INLINE int kd_scale_parts(int traits) {
    return traits & KD_HALVES ? 2 : 1;
}

/* Dot instructions take unsigned bytes, so codes are unpacked plus an `offset`. Without VNNI a group's
 * products are added in 16 bits. Where those could overflow, they fit once `center` is taken from each code.
 * Codes that fill their byte fit neither way, and stay signed there.
 *
 * X(name, offset, center, ...) */
#define KD_VECTOR_FORMATS(X, ...)  \
    X(q8_0, 128, 0, __VA_ARGS__)   \
    X(q4_0, 8, 0, __VA_ARGS__)     \
    X(q4_1, 0, 0, __VA_ARGS__)     \
    X(q5_0, 16, 15, __VA_ARGS__)   \
    X(q5_1, 0, 15, __VA_ARGS__)    \
    X(q2_k, 0, 0, __VA_ARGS__)     \
    X(q3_k, 4, 0, __VA_ARGS__)     \
    X(q4_k, 0, 0, __VA_ARGS__)     \
    X(q5_k, 0, 15, __VA_ARGS__)    \
    X(q6_k, 32, 31, __VA_ARGS__)   \
    X(iq4_nl, 128, 0, __VA_ARGS__) \
    X(iq4_xs, 128, 0, __VA_ARGS__) \
    X(mxfp4, 12, 12, __VA_ARGS__)  \
    X(nvfp4, 12, 0, __VA_ARGS__)   \
    X(q1_0, 1, 0, __VA_ARGS__)     \
    X(q2_0, 1, 0, __VA_ARGS__)     \
    X(tq2_0, 1, 0, __VA_ARGS__)    \
    X(u4_32, 15, 15, __VA_ARGS__)  \
    X(u4_128, 15, 15, __VA_ARGS__)

typedef struct kd_code_form {
    int offset, center;
    bool is_signed;
} kd_code_form;

KD_INLINE kd_code_form kd_form_for_isa(int offset, int center) {
    if (KD_FAST_BYTES)
        return (kd_code_form){offset};
    return offset == 128 ? (kd_code_form){.is_signed = true} : (kd_code_form){offset, center};
}

#define KD_CODE_FORM_CASE(name, offset, center, ...) \
    if (decoder == KD_DECODER_##name)                \
        return kd_form_for_isa(offset, center);

/* The codes of the other formats are whole bytes. */
KD_INLINE kd_code_form kd_code_form_of(int decoder) {
    KD_VECTOR_FORMATS(KD_CODE_FORM_CASE)
    return kd_form_for_isa(128, 0);
}

/* From i8 codes. */
KD_INLINE kd_words kd_to_code_form(kd_words codes, kd_code_form form) {
    return (kd_words)((kd_bytes)codes + (uint8_t)form.offset);
}

/* ---- Codes ---- */

/* A plane of bit fields, each moved to bit `to` of its byte and added to the codes. */
KD_INLINE void kd_add_fields(const char *plane, int bits, int to, kd_words *codes) {
    kd_words packed[KD_GROUP_WORDS];
    kd_deinterleave(plane, bits, packed);
    KD_EACH (word, KD_GROUP_WORDS) {
        const int shift = to - word / bits * bits;
        const kd_words fields = packed[word % bits];
        codes[word] |=
            (shift >= 0 ? fields << shift : fields >> -shift) & KD_EACH_BYTE(((1 << bits) - 1) << to);
    }
}

/* Each lane's byte of a plane that has one for every `groups` lanes. */
KD_INLINE kd_words kd_block_bytes_by_lane(const char *plane, int groups) {
    if (groups == 1)
        return kd_load_lane_bytes(plane);
    kd_words bytes = {0};
    KD_EACH (block, KD_LANES / groups)
        bytes |= (uint32_t)(uint8_t)plane[block] & (kd_words)(kd_lane_numbers() / groups == block);
    return bytes;
}

KD_INLINE void kd_subtract_zero_points(int format, const char *zero_points, kd_words *codes) {
    const int groups = kd_layout_of(format).length / KD_GROUP_WEIGHTS;
    const kd_words zero = kd_block_bytes_by_lane(zero_points, groups) & 15;
    const kd_words addend = ((uint32_t)kd_code_form_of(format).offset - zero) * KD_EACH_BYTE(1);
    KD_EACH (word, KD_GROUP_WORDS)
        codes[word] += addend;
}

KD_INLINE void kd_unpack_codes(int format, const kd_planes *run, kd_words *codes) {
    const kd_block_layout layout = kd_layout_of(format);
    const int bits = layout.plane[KD_PLANE_CODES].bytes * 8 / layout.length;
    KD_EACH (word, KD_GROUP_WORDS)
        codes[word] = (kd_words){0};
    kd_add_fields(run->plane[KD_PLANE_CODES], bits, format == KD_Q1_0 ? 1 : 0, codes);
    if (layout.plane[KD_PLANE_EXTRA].bits)
        kd_add_fields(run->plane[KD_PLANE_EXTRA], layout.plane[KD_PLANE_EXTRA].bits, bits, codes);
    if (format == KD_U4_32 || format == KD_U4_128)
        kd_subtract_zero_points(format, run->plane[KD_PLANE_EXTRA], codes);

    const kd_code_form form = kd_code_form_of(format);
    const uint32_t iq4_values[] = KD_IQ4_VALUES, fp4_values[] = KD_FP4_VALUES;
    const bool fp4 = format == KD_MXFP4 || format == KD_NVFP4;
    uint32_t table[4];
    KD_EACH (i, 4)
        table[i] = kd_to_code_form(kd_words_of(fp4 ? fp4_values[i] : iq4_values[i]), form)[0];
    KD_EACH (word, KD_GROUP_WORDS) {
        if (format == KD_IQ4_NL || format == KD_IQ4_XS || fp4)
            codes[word] = kd_lookup_bytes(table, codes[word]);
        else if (format == KD_Q8_0)
            codes[word] = kd_to_code_form(codes[word], form);
    }
}

/* ---- Scales ---- */

/* The scales plane of a run. */
typedef struct kd_headers {
    const char *data;
    int bytes, groups; /* of a block */
} kd_headers;

/* The word at `offset` in each lane's header. */
KD_INLINE kd_words kd_header_words(kd_headers from, int offset) {
    kd_words words = {0};
    KD_EACH (block, KD_LANES / from.groups) {
        uint32_t word;
        memcpy(&word, from.data + block * from.bytes + offset, sizeof word);
        words |= word & (kd_words)(kd_lane_numbers() / from.groups == block);
    }
    return words;
}

KD_INLINE kd_floats kd_header_f16(kd_headers from, int offset) {
    if (from.groups == 1)
        return kd_floats_from_f16(from.bytes == 2
                                      ? kd_load_halves(from.data)
                                      : kd_narrow(kd_load_words(from.data) >> 8 * offset & 0xffff));
    const kd_halves blocks = __builtin_convertvector(kd_lane_numbers() / from.groups, kd_halves);
    kd_halves halves = {0};
    KD_EACH (block, KD_LANES / from.groups) {
        uint16_t half;
        memcpy(&half, from.data + block * from.bytes + offset, sizeof half);
        halves |= half & (kd_halves)(blocks == (uint16_t)block);
    }
    return kd_floats_from_f16(halves);
}

/* Each lane's place in its block of 256. */
KD_INLINE kd_words kd_lanes_within(void) {
    return (kd_words)kd_lane_numbers() % 8;
}

KD_INLINE kd_floats kd_times_sub_scale(kd_floats scale, kd_words sub_scale) {
    return scale * kd_floats_from_words(sub_scale);
}

KD_INLINE void kd_q2_k_scales(kd_headers from, const char *extra, kd_groups *to) {
    const kd_words fields = kd_widen(kd_load_halves(extra));
    KD_EACH (half, 2) {
        to->scale[half] = kd_times_sub_scale(kd_header_f16(from, 0), fields >> 8 * half & 15);
        to->minimum[half] = kd_times_sub_scale(-kd_header_f16(from, 2), fields >> (8 * half + 4) & 15);
    }
}

KD_INLINE void kd_q3_k_scales(kd_headers from, kd_groups *to) {
    const kd_words within = kd_lanes_within(), pair = within % 2 * 16;
    const kd_words low = (kd_words)kd_select((kd_ints)(within % 4) < 2, (kd_floats)kd_header_words(from, 0),
                                             (kd_floats)kd_header_words(from, 4));
    const kd_words high = kd_header_words(from, 8) >> (pair + within / 2 * 2);
    const kd_words both = (low >> (pair + within / 4 * 4) & 0x0f0f) | (high & 0x0303) << 4;
    KD_EACH (half, 2)
        to->scale[half] = kd_times_sub_scale(kd_header_f16(from, 12), (both >> 8 * half & 0xff) - 32);
}

/* Of Q4_K and Q5_K: the sub-scales, or with `which` 1 the sub-minimums. */
KD_INLINE kd_words kd_six_bit_fields(kd_headers from, int which) {
    const kd_words late = kd_lanes_within() / 4, byte = kd_lanes_within() % 4 * 8, nibble = 15 * late;
    return (kd_header_words(from, 4 + 4 * which) >> (byte + 2 * late) & (63 - nibble)) |
           (kd_header_words(from, 12) >> (byte + 4 * which) & nibble);
}

KD_INLINE void kd_q6_k_scales(kd_headers from, kd_groups *to) {
    const kd_words pairs = kd_widen(kd_load_runs_of_halves(from.data, from.bytes));
    KD_EACH (half, 2)
        to->scale[half] = kd_times_sub_scale(kd_header_f16(from, 16),
                                             (kd_words)((kd_ints)(pairs << (24 - 8 * half)) >> 24));
}

KD_INLINE kd_floats kd_iq4_xs_scales(kd_headers from) {
    const kd_words low = kd_header_words(from, 4) >> 4 * kd_lanes_within() & 15;
    const kd_words high = kd_header_words(from, 0) >> (12 + 2 * kd_lanes_within()) & 0x30;
    return kd_times_sub_scale(kd_header_f16(from, 0), (low | high) - 32);
}

KD_INLINE kd_floats kd_mxfp4_scales(kd_headers from) {
    const kd_words exponent = kd_load_lane_bytes(from.data);
    return kd_select((kd_ints)exponent < 2, (kd_floats)((exponent + 1) << 21),
                     (kd_floats)((exponent - 1) << 23));
}

KD_INLINE void kd_nvfp4_scales(kd_headers from, kd_groups *to) {
    KD_EACH (half, 2) {
        const kd_halves byte = kd_load_halves(from.data) >> 8 * half & 0xff;
        to->scale[half] = kd_floats_from_f16((byte & 0x7f) << 7 & (kd_halves)(byte != 0x7f)) * 128;
    }
}

/* `format` is a constant of KD_VECTOR_FORMATS, and the planes start with the run. */
KD_INLINE void kd_unpack_groups(int format, const kd_planes *run, kd_groups *to) {
    const kd_block_layout layout = kd_layout_of(format);
    const kd_headers headers = {run->plane[KD_PLANE_SCALES], layout.plane[KD_PLANE_SCALES].bytes,
                                layout.length / KD_GROUP_WEIGHTS};
    switch (format) {
    case KD_Q2_K: kd_q2_k_scales(headers, run->plane[KD_PLANE_EXTRA], to); break;
    case KD_Q3_K: kd_q3_k_scales(headers, to); break;
    case KD_Q4_K:
    case KD_Q5_K:
        to->scale[0] = kd_times_sub_scale(kd_header_f16(headers, 0), kd_six_bit_fields(headers, 0));
        to->minimum[0] = kd_times_sub_scale(-kd_header_f16(headers, 2), kd_six_bit_fields(headers, 1));
        break;
    case KD_Q6_K: kd_q6_k_scales(headers, to); break;
    case KD_IQ4_XS: to->scale[0] = kd_iq4_xs_scales(headers); break;
    case KD_MXFP4: to->scale[0] = kd_mxfp4_scales(headers); break;
    case KD_NVFP4: kd_nvfp4_scales(headers, to); break;
    case KD_U4_32: to->scale[0] = kd_load_floats(headers.data); break;
    case KD_U4_128: to->scale[0] = (kd_floats)kd_header_words(headers, 0); break;
    default:
        to->scale[0] = kd_header_f16(headers, 0);
        if (layout.traits & KD_MINIMUM)
            to->minimum[0] = kd_header_f16(headers, 2);
    }
    kd_unpack_codes(format, run, to->codes);
}

#endif
