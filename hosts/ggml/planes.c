#include "planes.h"

#include <string.h>

enum { HALF = BLOCK_CODES / 2 };

gg_planes planes_of(const struct ggml_tensor *tensor, size_t block) {
    const struct ggml_tensor *whole = tensor->view_src ? tensor->view_src : tensor;
    size_t block_bytes = ggml_type_size(tensor->type), code_bytes = block_bytes - SCALE_BYTES;
    char *codes = whole->data, *scales = codes + ggml_nbytes(whole) / block_bytes * code_bytes;
    block += (size_t)((char *)tensor->data - codes) / block_bytes;
    return (gg_planes){codes + block * code_bytes, scales + block * SCALE_BYTES, code_bytes};
}

/* Q4_0 has code i in the low nibble of byte i and code 16 + i in the high one, each plus 8. KD_I4 has them
 * in order, in two's complement, which flips each nibble's top bit. */
static void q4_0_to_i4(uint8_t *restrict i4, const uint8_t *restrict q4) {
    for (int i = 0; i < HALF / 2; i++) {
        i4[i] = ((q4[2 * i] & 0x0f) | q4[2 * i + 1] << 4) ^ 0x88;
        i4[HALF / 2 + i] = (q4[2 * i] >> 4 | (q4[2 * i + 1] & 0xf0)) ^ 0x88;
    }
}

static void i4_to_q4_0(uint8_t *restrict q4, const uint8_t *restrict i4) {
    for (int i = 0; i < HALF / 2; i++) {
        q4[2 * i] = ((i4[i] & 0x0f) | i4[HALF / 2 + i] << 4) ^ 0x88;
        q4[2 * i + 1] = (i4[i] >> 4 | (i4[HALF / 2 + i] & 0xf0)) ^ 0x88;
    }
}

void planes_split(gg_planes planes, const uint8_t *blocks, size_t count) {
    for (size_t i = 0; i < count; i++, blocks += SCALE_BYTES + planes.code_bytes) {
        uint8_t *codes = (uint8_t *)planes.codes + i * planes.code_bytes;
        memcpy(planes.scales + i * SCALE_BYTES, blocks, SCALE_BYTES);
        if (planes.code_bytes == BLOCK_CODES)
            memcpy(codes, blocks + SCALE_BYTES, BLOCK_CODES);
        else
            q4_0_to_i4(codes, blocks + SCALE_BYTES);
    }
}

void planes_join(gg_planes planes, uint8_t *blocks, size_t count) {
    for (size_t i = 0; i < count; i++, blocks += SCALE_BYTES + planes.code_bytes) {
        const uint8_t *codes = (const uint8_t *)planes.codes + i * planes.code_bytes;
        memcpy(blocks, planes.scales + i * SCALE_BYTES, SCALE_BYTES);
        if (planes.code_bytes == BLOCK_CODES)
            memcpy(blocks + SCALE_BYTES, codes, BLOCK_CODES);
        else
            i4_to_q4_0(blocks + SCALE_BYTES, codes);
    }
}
