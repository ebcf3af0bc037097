/* repack on the CPU. Each format's loop is compiled for its layout, and moves bit fields four at a time. */
#include "planes/cpu/repack.h"

#include "arch/cpu.h"
#include "formats/group.h"

enum { MOST_SPAN_WORDS = 16 };

/* Where the fields of four neighbouring weights start. They lie a byte apart, or with a span of 1 side by
 * side. */
typedef struct place {
    int word, shift;
} place;

KD_INLINE place place_of(int quad, int bits, int span) {
    const int fields = 8 / bits, words = span / 4;
    if (span == 1)
        return (place){quad / fields, quad % fields * 4 * bits};
    return (place){quad / (words * fields) * words + quad % words, quad / words % fields * bits};
}

/* Four fields, one at the bottom of each byte. */
KD_INLINE uint32_t read_quad(const uint8_t *from, int quad, int bits, int span) {
    const place at = place_of(quad, bits, span);
    uint32_t fields;
    memcpy(&fields, from + at.word * sizeof fields, sizeof fields);
    fields >>= at.shift;
    if (span == 1) {
        fields &= (1 << 4 * bits) - 1;
        fields |= fields << (16 - 2 * bits);
        fields |= fields << (8 - bits);
    }
    return fields & KD_EACH_BYTE((1 << bits) - 1);
}

KD_INLINE void add_quad(uint32_t *to, uint32_t fields, int quad, int bits, int span) {
    const place at = place_of(quad, bits, span);
    if (span == 1) {
        fields |= fields >> (8 - bits);
        fields |= fields >> (16 - 2 * bits);
        fields &= (1 << 4 * bits) - 1;
    }
    to[at.word] |= fields << at.shift;
}

/* One plane's stretch of a block. Both forms repeat after the longer of their spans. */
KD_INLINE void convert(uint8_t *to, const uint8_t *from, kd_plane_layout layout, bool to_planes) {
    if (!layout.bits) {
        memcpy(to, from, layout.bytes);
        return;
    }
    const int bits = layout.bits, fields = 8 / bits, period = layout.span > 4 * bits ? layout.span : 4 * bits;
    const int from_span = to_planes ? layout.span : 4 * bits, to_span = to_planes ? 4 * bits : layout.span;
    KD_ROLLED
    for (int at = 0; at < layout.bytes; at += period) {
        uint32_t words[MOST_SPAN_WORDS] = {0};
        KD_EACH (word, period / 4)
            KD_EACH (field, fields) {
                const int quad = word * fields + field;
                add_quad(words, read_quad(from + at, quad, bits, from_span), quad, bits, to_span);
            }
        KD_EACH (word, period / 4)
            memcpy(to + at + word * sizeof *words, &words[word], sizeof *words);
    }
}

KD_INLINE void convert_plane(const kd_repack_work *work, int which, kd_plane_layout layout, int block_bytes,
                             int64_t first, int count) {
    if (!layout.bytes)
        return;
    uint8_t *block = work->blocks + first * block_bytes + layout.offset;
    uint8_t *plane = work->plane[which] + first * layout.bytes;
    const bool to_planes = work->to == KD_TO_PLANES;
    for (; count; count--, block += block_bytes, plane += layout.bytes) {
        if (to_planes)
            convert(plane, block, layout, true);
        else
            convert(block, plane, layout, false);
    }
}

#define BYTES_OF(offset, bytes, ...) (bytes)
#define CONVERT_PLANE(which, layout) \
    convert_plane(work, which, (kd_plane_layout)KD_BRACED layout, block_bytes, first, count)
#define CONVERT_CASE(name, number, length, codes, extra, scales, ...)              \
    case number: {                                                                 \
        const int block_bytes = BYTES_OF codes + BYTES_OF extra + BYTES_OF scales; \
        CONVERT_PLANE(KD_PLANE_CODES, codes);                                      \
        CONVERT_PLANE(KD_PLANE_EXTRA, extra);                                      \
        CONVERT_PLANE(KD_PLANE_SCALES, scales);                                    \
        break;                                                                     \
    }

void kd_repack_blocks(const kd_repack_work *work, int32_t format, int64_t first, int count) {
    switch (format) {
        KD_BLOCK_FORMATS(CONVERT_CASE)
    default: __builtin_unreachable();
    }
}
