/* Decodes any block format, a group at a time, on GPUs and CPUs.
 *
 * A kernel is compiled for a decoder: one format, or one of the two that choose among several as they run.
 * Those keep the number of kernels down, and the branch is the same for the whole launch. */
#ifndef KD_FORMATS_BLOCKS_H
#define KD_FORMATS_BLOCKS_H

#include "formats/codebooks.h"
#include "formats/decoders.h"
#include "formats/k_quants.h"
#include "formats/linear.h"
#include "formats/lookup.h"
#include "formats/u4.h"

#define KD_UNPACK_CASE(name, number, length, codes, extra, scales, codebook, traits, ...) \
    case number: return kd_##name##_unpack(packed, at);
#define KD_LOAD_CASE(name, number, length, codes, extra, scales, codebook, traits, ...) \
    case number: return kd_##name##_load(from, at);
#define KD_LOAD_AND_UNPACK_CASE(name, number, length, codes, extra, scales, codebook, traits, ...) \
    case number:                                                                                   \
        if (decoder == (number) || decoder == KD_DECODER_any)                                      \
            return kd_##name##_unpack(kd_##name##_load(from, at), at);                             \
        break;
#define KD_DECODE_CASE(name, number, length, codes, extra, scales, codebook, traits, ...)             \
    case number:                                                                                      \
        if (decoder == (number) || decoder == KD_DECODER_any || decoder == kd_shared_decoder(number)) \
            return kd_##name##_decode(from, at);                                                      \
        break;

/* `decoder` is a constant, and `format` one that it takes. */
KD_INLINE kd_group kd_decode_group(int decoder, int32_t format, const kd_planes *from, kd_group_index at) {
    switch (decoder < KD_BLOCK_FORMAT_COUNT ? decoder : format) {
        KD_TUNED_FORMATS(KD_LOAD_AND_UNPACK_CASE)
        KD_OTHER_FORMATS(KD_DECODE_CASE)
    default: break;
    }
    __builtin_unreachable();
}

KD_INLINE kd_packed_group kd_as_packed(kd_group group) {
    kd_packed_group packed = {0};
    KD_EACH (i, KD_GROUP_WORDS)
        packed.codes[i] = group.codes[i];
    KD_EACH (half, 2) {
        packed.scales[half] = kd_bits_of(group.scale[half]);
        packed.scales[2 + half] = kd_bits_of(group.minimum[half]);
    }
    return packed;
}

/* kd_decode_group in two steps, of which only the second waits for memory. For the formats that are not
 * tuned, the first does it all. */
KD_INLINE kd_packed_group kd_load_group_of(int decoder, int32_t format, const kd_planes *from,
                                           kd_group_index at) {
    switch (decoder) {
        KD_TUNED_FORMATS(KD_LOAD_CASE)
    default: break;
    }
    return kd_as_packed(kd_decode_group(decoder, format, from, at));
}

KD_INLINE kd_group kd_unpack_group(int decoder, kd_packed_group packed, kd_group_index at) {
    switch (decoder) {
        KD_TUNED_FORMATS(KD_UNPACK_CASE)
    default: break;
    }
    kd_group group;
    KD_EACH (i, KD_GROUP_WORDS)
        group.codes[i] = packed.codes[i];
    KD_EACH (half, 2) {
        group.scale[half] = kd_float_of(packed.scales[half]);
        group.minimum[half] = kd_float_of(packed.scales[2 + half]);
    }
    return group;
}

#endif
