/* What the host and the kernels know of a block format's bytes. */
#ifndef KD_FORMATS_LAYOUT_H
#define KD_FORMATS_LAYOUT_H

#include "arch/convert.h"
#include "formats/blocks.def"

#include <kerndial/quant_ops.h>

/* Every format is i8 codes, each of which stands for code * scale + minimum. Kernels take them a group at a
 * time. */
enum { KD_GROUP_WEIGHTS = 32, KD_GROUP_WORDS = KD_GROUP_WEIGHTS / 4 };

enum kd_format_trait {
    KD_HALVES = 1,  /* each 16 weights have their own scale and minimum */
    KD_MINIMUM = 2, /* the minimum may be other than 0 */
    KD_BOTH = KD_HALVES | KD_MINIMUM
};

/* Where a plane's bytes lie in a file's block. With `bits`, they are a field of that width for each weight:
 * `span` bytes hold the next `span` weights in their lowest bits, then as many in the bits above, and so on.
 * A plane has a span of 4 * bits, which keeps each group together and gives four neighbouring weights by one
 * shift and mask. */
typedef struct kd_plane_layout {
    int32_t offset, bytes;
    int32_t bits, span;
} kd_plane_layout;

typedef struct kd_block_layout {
    int32_t length;
    kd_plane_layout plane[KD_PLANES];
    int32_t codebook_bytes;
    int32_t traits;
} kd_block_layout;

#define KD_COUNT_FORMAT(...) +1 // NOLINT(bugprone-macro-parentheses)
enum { KD_BLOCK_FORMAT_COUNT = 0 KD_BLOCK_FORMATS(KD_COUNT_FORMAT) };

#define KD_BRACED(...) {__VA_ARGS__}
#define KD_LAYOUT_CASE(name, number, length, codes, extra, scales, codebook, traits, ...) \
    case number:                                                                          \
        return (kd_block_layout){                                                         \
            length, {KD_BRACED codes, KD_BRACED extra, KD_BRACED scales}, codebook, traits};

KD_INLINE kd_block_layout kd_layout_of(int32_t format) {
    switch (format) {
        KD_BLOCK_FORMATS(KD_LAYOUT_CASE)
    default: __builtin_unreachable();
    }
}

KD_INLINE int32_t kd_block_bytes(const kd_block_layout *layout) {
    return layout->plane[KD_PLANE_CODES].bytes + layout->plane[KD_PLANE_EXTRA].bytes +
           layout->plane[KD_PLANE_SCALES].bytes;
}

/* Weights from some block on. */
typedef struct kd_planes {
    KD_GLOBAL const char *plane[KD_PLANES];
    KD_GLOBAL const char *codebook;
} kd_planes;

KD_INLINE kd_planes kd_skip_blocks(kd_planes planes, const kd_block_layout *layout, int64_t blocks) {
    for (int which = 0; which < KD_PLANES; which++)
        if (layout->plane[which].bytes)
            planes.plane[which] += blocks * layout->plane[which].bytes;
    return planes;
}

#endif
