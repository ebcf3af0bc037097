/* Quantized weights on the device. ggml interleaves each block's f16 scale with its 32 codes, and gemm_i8
 * wants them apart. So the bytes that ggml reserves for a tensor hold all its codes and then all its scales,
 * both in the order of the blocks; a view finds its own through the tensor that it views.
 *
 * A buffer that is cleared before it gets any planes holds a KV cache, and keeps ggml's blocks: hosts save
 * and restore a cache through views, which arrive over RPC without the tensor that they view. */
#ifndef KD_GGML_FORMATS_H
#define KD_GGML_FORMATS_H

#include <ggml.h>

enum { BLOCK_CODES = 32, SCALE_BYTES = 2 };

typedef struct gg_format {
    int32_t code_dtype;
    size_t code_bytes; /* of one block */
    /* Between one block's codes in ggml's order and in the plane's. One undoes the other, bit for bit. */
    void (*to_plane)(uint8_t *restrict plane, const uint8_t *restrict block);
    void (*to_block)(uint8_t *restrict block, const uint8_t *restrict plane);
} gg_format;

typedef struct gg_planes {
    const gg_format *format;
    char *codes, *scales;
} gg_planes;

/* Also true of a tensor that would have planes once it came to a device. */
bool has_planes(const struct ggml_tensor *tensor);

/* From the tensor's block number `block` on. */
gg_planes planes_of(const struct ggml_tensor *tensor, size_t block);

/* Between ggml's blocks and planes, in host memory. */
void planes_split(gg_planes planes, const uint8_t *blocks, size_t count);
void planes_join(gg_planes planes, uint8_t *blocks, size_t count);

#endif
