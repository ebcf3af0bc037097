/* The decoders of codebooks.h, with a lane for each group as in vectors.h. */
#ifndef KD_FORMATS_VECTOR_CODEBOOKS_H
#define KD_FORMATS_VECTOR_CODEBOOKS_H

#include "formats/vectors.h"

#define KD_CODEBOOK_FORMATS(X) X(iq1_s) X(iq1_m) X(iq2_xxs) X(iq2_xs) X(iq2_s) X(iq3_xxs) X(iq3_s)

/* What a group's indices, signs and sub-scales are, whichever bytes they came from. */
typedef struct kd_codebook_groups {
    kd_words index[KD_GROUP_WORDS]; /* the first four, where an entry has eight weights */
    kd_words signs; /* a bit for each weight; in IQ1 the directions, each on top of a nibble */
    kd_words sub_scale[2];
} kd_codebook_groups;

/* From an array at `offset` in each block, with a field of `bits` for each group. Higher bits are junk. */
KD_INLINE kd_words kd_group_fields(const char *plane, int block_bytes, int offset, int bits) {
    const kd_words block = (kd_words)kd_lane_numbers() / 8, bit = kd_lanes_within() * bits;
    return kd_gather_words(plane + offset, block * block_bytes + bit / 32 * 4) >> bit % 32;
}

/* Each index is a byte of `low`, below a field of `high`. Those are `pitch` bits apart. */
KD_INLINE void kd_set_indices(kd_codebook_groups *to, int count, const kd_words *low, kd_words high, int bits,
                              int pitch) {
    KD_EACH (i, count)
        to->index[i] = (low[i / 4] >> i % 4 * 8 & 0xff) | (high >> pitch * i & ((1 << bits) - 1)) << 8;
}

/* From seven signs in each byte. */
KD_INLINE kd_words kd_with_eighth_signs(kd_words signs) {
    kd_words parity = signs ^ signs >> 4;
    parity ^= parity >> 2;
    return signs | ((parity ^ parity >> 1) << 7 & KD_EACH_BYTE(0x80));
}

KD_INLINE void kd_set_signs_and_scale(kd_codebook_groups *to, kd_words word) {
    kd_words signs = {0};
    KD_EACH (i, 4)
        signs |= word << i & 0x7fu << 8 * i;
    to->signs = kd_with_eighth_signs(signs);
    to->sub_scale[0] = word >> 28;
}

KD_INLINE void kd_set_sub_scales(kd_codebook_groups *to, kd_words fields, int bits) {
    KD_EACH (half, 2)
        to->sub_scale[half] = fields >> bits * half & ((1 << bits) - 1);
}

KD_INLINE kd_codebook_groups kd_parse_codebook_groups(int format, const kd_planes *run) {
    const char *extra = run->plane[KD_PLANE_EXTRA];
    const kd_words none = {0};
    kd_words codes[2];
    kd_deinterleave(run->plane[KD_PLANE_CODES], kd_layout_of(format).plane[KD_PLANE_CODES].bytes / 32, codes);
    kd_codebook_groups groups = {0};
    if (format == KD_IQ1_S) {
        const kd_words fields = kd_widen(kd_load_halves(extra));
        kd_set_indices(&groups, 4, codes, fields, 3, 3);
        groups.signs = -(fields >> 15);
        groups.sub_scale[0] = fields >> 12 & 7;
    } else if (format == KD_IQ1_M) {
        groups.signs = kd_widen(kd_load_halves(extra));
        kd_set_indices(&groups, 4, codes, groups.signs, 3, 4);
        const kd_words word =
            kd_gather_words(run->plane[KD_PLANE_SCALES], (kd_words)kd_lane_numbers() / 4 * 4);
        kd_set_sub_scales(&groups, word >> (kd_lanes_within() / 2 % 2 * 16 + kd_lanes_within() % 2 * 6), 3);
    } else if (format == KD_IQ2_XXS) {
        kd_set_indices(&groups, 4, codes, none, 0, 0);
        kd_set_signs_and_scale(&groups, codes[1]);
    } else if (format == KD_IQ2_XS) {
        KD_EACH (i, 4) {
            const kd_words field = codes[i / 2] >> i % 2 * 16;
            groups.index[i] = field & 511;
            groups.signs |= (field >> 9 & 127) << 8 * i;
        }
        groups.signs = kd_with_eighth_signs(groups.signs);
        kd_set_sub_scales(&groups, kd_load_lane_bytes(extra), 4);
    } else if (format == KD_IQ2_S) {
        kd_set_indices(&groups, 4, codes, kd_group_fields(extra, 48, 32, 8), 2, 2);
        groups.signs = kd_group_fields(extra, 48, 0, 32);
        kd_set_sub_scales(&groups, kd_group_fields(extra, 48, 40, 8), 4);
    } else if (format == KD_IQ3_XXS) {
        kd_set_indices(&groups, 8, codes, none, 0, 0);
        kd_set_signs_and_scale(&groups, kd_load_words(extra));
    } else {
        kd_set_indices(&groups, 8, codes, kd_group_fields(extra, 44, 0, 8), 1, 1);
        groups.signs = kd_group_fields(extra, 44, 8, 32);
        groups.sub_scale[0] = kd_group_fields(extra, 44, 40, 4) & 15;
    }
    return groups;
}

/* With the fraction that the format's sub-scales count in. */
KD_INLINE kd_floats kd_codebook_block_scales(int format, const char *scales) {
    if (format != KD_IQ1_M)
        return kd_header_f16((kd_headers){scales, 2, 8}, 0) * (format == KD_IQ3_S     ? 1.0f
                                                               : format == KD_IQ3_XXS ? 0.25f
                                                                                      : 0.125f);
    const kd_words first = kd_header_words((kd_headers){scales, 8, 8}, 0);
    const kd_words second = kd_header_words((kd_headers){scales, 8, 8}, 4);
    const kd_words bits =
        (first >> 12 & 0xf) | (first >> 24 & 0xf0) | (second >> 4 & 0xf00) | (second >> 16 & 0xf000);
    return kd_floats_from_f16(kd_narrow(bits)) * 0.125f;
}

/* The weights of one word of each group, from the codebook's. */
KD_INLINE kd_words kd_adjust_entries(int format, kd_words entries, kd_words signs, int word) {
    if (format == KD_IQ1_S || format == KD_IQ1_M) {
        const kd_words down = (kd_words)((kd_ints)(signs << (28 - word / 2 * 4)) >> 31);
        return (kd_words)((kd_bytes)(entries << 3 & KD_EACH_BYTE(0xf8)) + ((kd_bytes)down | 1));
    }
    const kd_words byte = signs >> word / 2 * 8 & 0xff, pair = byte | byte << 8;
    const kd_words bits = kd_words_of(0x08040201u << word % 2 * 4);
    const kd_bytes negative = (kd_bytes)((kd_bytes)((pair | pair << 16) & bits) == (kd_bytes)bits);
    return (kd_words)(((kd_bytes)entries ^ negative) - negative);
}

/* `format` is a constant that has a codebook, and the planes start with the run. */
KD_INLINE void kd_unpack_codebook_groups(int format, const kd_planes *run, kd_groups *to) {
    const kd_codebook_groups groups = kd_parse_codebook_groups(format, run);
    const int entry_words = format == KD_IQ3_XXS || format == KD_IQ3_S ? 1 : 2;
    KD_EACH (word, KD_GROUP_WORDS) {
        const kd_words entries = kd_gather_words(run->codebook + word % entry_words * 4,
                                                 groups.index[word / entry_words] * entry_words * 4);
        to->codes[word] =
            kd_to_code_form(kd_adjust_entries(format, entries, groups.signs, word), kd_code_form_of(format));
    }
    const kd_floats scale = kd_codebook_block_scales(format, run->plane[KD_PLANE_SCALES]);
    KD_EACH (half, kd_scale_parts(kd_layout_of(format).traits))
        to->scale[half] = kd_times_sub_scale(scale, 2 * groups.sub_scale[half] + 1);
}

#endif
