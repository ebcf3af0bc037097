/* U4_32 and U4_128: a weight is (nibble - zero point) * scale, with an f32 scale. The zero point is taken
 * from the codes as integers. As a minimum it would be rounded, and would cost the tiles a third instruction.
 */
#ifndef KD_FORMATS_U4_H
#define KD_FORMATS_U4_H

#include "formats/group.h"

KD_INLINE kd_packed_group kd_load_u4(const kd_planes *from, kd_group_index at, uint32_t block_groups) {
    const uint32_t block = at.number / block_groups;
    kd_packed_group packed = kd_load_shares(from, at, 16, 0);
    packed.extra[0] = kd_plane_word(from, KD_PLANE_EXTRA, block, 1);
    packed.scales[0] = kd_plane_word(from, KD_PLANE_SCALES, block * 4, 4);
    return packed;
}

KD_INLINE kd_group kd_unpack_u4(kd_packed_group packed) {
    kd_group group;
    kd_unsigned_codes(packed, 4, 0, group.codes);
    KD_EACH (i, KD_GROUP_WORDS)
        group.codes[i] = kd_subtract_from_bytes(group.codes[i], (int)(packed.extra[0] & 15));
    return kd_with_scale(group, kd_float_of(packed.scales[0]), 0);
}

#define kd_u4_128_load(from, at) kd_load_u4(from, at, 4)
#define kd_u4_128_unpack(packed, at) kd_unpack_u4(packed)
#define kd_u4_32_decode(from, at) kd_unpack_u4(kd_load_u4(from, at, 1))

#endif
