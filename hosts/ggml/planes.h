/* Q8_0 and Q4_0 tensors on the device. ggml interleaves each block's f16 scale with its 32 codes, and
 * gemm_i8 wants them apart. So the bytes that ggml reserves for a tensor hold all its codes and then all its
 * scales, both in the order of the blocks; a view finds its own through the tensor that it views. */
#ifndef KD_GGML_PLANES_H
#define KD_GGML_PLANES_H

#include <ggml.h>

enum { BLOCK_CODES = 32, SCALE_BYTES = 2, MAX_BLOCK_BYTES = SCALE_BYTES + BLOCK_CODES };

typedef struct gg_planes {
    char *codes, *scales;
    size_t code_bytes; /* of one block */
} gg_planes;

static inline bool has_planes(const struct ggml_tensor *tensor) {
    return tensor->type == GGML_TYPE_Q8_0 || tensor->type == GGML_TYPE_Q4_0;
}

/* From the tensor's block number `block` on. */
gg_planes planes_of(const struct ggml_tensor *tensor, size_t block);

/* Between ggml's blocks and planes, in host memory. One undoes the other, bit for bit. */
void planes_split(gg_planes planes, const uint8_t *blocks, size_t count);
void planes_join(gg_planes planes, uint8_t *blocks, size_t count);

#endif
