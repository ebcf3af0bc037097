/* The block formats, a weight at a time. None of this comes from kernels/formats, which it is
 * there to check. */
#ifndef KD_CONFORMANCE_BLOCKS_H
#define KD_CONFORMANCE_BLOCKS_H

#include <kerndial/quant_ops.h>

enum { KD_FORMATS = KD_U4_128 + 1, KD_MOST_BLOCK_BYTES = 210 };

/* It stands for code * scale + minimum. */
typedef struct kd_weight {
    double code, scale, minimum;
} kd_weight;

/* A plane's stretch of a block. With `bits`, it has a field for each weight, in runs of `span` bytes. */
typedef struct kd_stretch {
    int offset, bytes, bits, span;
} kd_stretch;

typedef struct kd_format {
    int length;
    kd_stretch plane[KD_PLANES];
    int f16_offset, f16_count; /* of the block's own scale and minimum, where they are plain f16 */
    kd_weight (*decode)(const uint8_t *block, const uint8_t *codebook, int i);
    int codebook_bytes;
} kd_format;

extern const kd_format kd_formats[KD_FORMATS];

static inline int kd_bytes_of_block(const kd_format *format) {
    return format->plane[0].bytes + format->plane[1].bytes + format->plane[2].bytes;
}

/* One plane's bytes of a block, and back. */
void kd_block_to_plane(kd_stretch stretch, const uint8_t *block, uint8_t *plane);
void kd_plane_to_block(kd_stretch stretch, const uint8_t *plane, uint8_t *block);

#endif
