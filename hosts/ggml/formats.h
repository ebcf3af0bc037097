/* Quantized weights on the device. ggml interleaves each block's codes with its scales, and kernels want them
 * apart. So the bytes that ggml reserves for a tensor hold its planes, one after the other and each in the
 * order of the blocks; a view finds its own part of each through the tensor that it views.
 *
 * A buffer that is cleared before it gets any planes holds a KV cache, and keeps ggml's blocks: hosts save
 * and restore a cache through views, which arrive over RPC without the tensor that they view. */
#ifndef KD_GGML_FORMATS_H
#define KD_GGML_FORMATS_H

#include <ggml.h>
#include <kerndial/quant_ops.h>

enum { CODES_PER_SCALE = 32 }; /* of quantized activations */

typedef struct gg_format {
    int32_t number; /* enum kd_block_format */
    kd_format_info info;
    const void *codebook; /* in host memory */
} gg_format;

/* Matches the plugin's formats with ggml's types. Once, before any other function here. */
void formats_find(void);

/* NULL unless the plugin has one for the type. */
const gg_format *format_of(enum ggml_type type);

/* Also true of a tensor that would have planes once it came to a device. */
bool has_planes(const struct ggml_tensor *tensor);

/* Where the tensor's block number `block` has its part of a plane. NULL until the tensor has memory. */
char *plane_at(const struct ggml_tensor *tensor, enum kd_plane plane, size_t block);

#endif
