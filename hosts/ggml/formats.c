#include "formats.h"

#include "device.h"

#include <string.h>

enum { HALF = BLOCK_CODES / 2 };

static void copy_q8_0(uint8_t *restrict to, const uint8_t *restrict from) {
    memcpy(to, from, BLOCK_CODES);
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

static const gg_format formats[GGML_TYPE_COUNT] = {
    [GGML_TYPE_Q8_0] = {KD_I8, BLOCK_CODES, copy_q8_0, copy_q8_0},
    [GGML_TYPE_Q4_0] = {KD_I4, HALF, q4_0_to_i4, i4_to_q4_0},
};

bool has_planes(const struct ggml_tensor *tensor) {
    if ((unsigned)tensor->type >= GGML_TYPE_COUNT || !formats[tensor->type].code_bytes)
        return false;
    const gg_memory *memory = memory_of(tensor);
    return !memory || memory->layout != LAYOUT_BLOCKS;
}

gg_planes planes_of(const struct ggml_tensor *tensor, size_t block) {
    const gg_format *format = &formats[tensor->type];
    const struct ggml_tensor *whole = tensor->view_src ? tensor->view_src : tensor;
    if (!whole->data)
        return (gg_planes){format};
    size_t block_bytes = ggml_type_size(tensor->type);
    char *codes = whole->data, *scales = codes + ggml_nbytes(whole) / block_bytes * format->code_bytes;
    block += (size_t)((char *)tensor->data - codes) / block_bytes;
    return (gg_planes){format, codes + block * format->code_bytes, scales + block * SCALE_BYTES};
}

void planes_split(gg_planes planes, const uint8_t *blocks, size_t count) {
    size_t code_bytes = planes.format->code_bytes;
    for (size_t i = 0; i < count; i++, blocks += SCALE_BYTES + code_bytes) {
        memcpy(planes.scales + i * SCALE_BYTES, blocks, SCALE_BYTES);
        planes.format->to_plane((uint8_t *)planes.codes + i * code_bytes, blocks + SCALE_BYTES);
    }
}

void planes_join(gg_planes planes, uint8_t *blocks, size_t count) {
    size_t code_bytes = planes.format->code_bytes;
    for (size_t i = 0; i < count; i++, blocks += SCALE_BYTES + code_bytes) {
        memcpy(blocks, planes.scales + i * SCALE_BYTES, SCALE_BYTES);
        planes.format->to_block(blocks + SCALE_BYTES, (const uint8_t *)planes.codes + i * code_bytes);
    }
}
