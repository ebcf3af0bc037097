#include "ops/planes.h"

#include "draw.h"
#include "lanes.h"

#include <string.h>

enum { MOST_FAR_ROWS = 64 };

int32_t kd_draw_format(kd_case *c) {
    if (kd_one_in(c, 2))
        return (int32_t)KD_PICK(c, KD_Q8_0, KD_Q4_0, KD_Q4_K, KD_Q5_K, KD_Q6_K, KD_IQ4_XS, KD_MXFP4,
                                KD_U4_128);
    return (int32_t)kd_below(c, KD_FORMATS);
}

/* Bytes in row-major order without gaps, on `alignment` or better. */
static kd_buffer *declare_bytes(kd_case *c, int slot, kd_shape shape, int alignment) {
    kd_buffer *buffer = kd_packed(c, slot, KD_U8, shape, false);
    if (c->adventurous)
        buffer->shift = alignment * (int)kd_below(c, 4);
    return buffer;
}

/* The next stride outwards, in blocks. `*room` is what the axes within take, and grows by this one. */
static int64_t draw_stride(kd_case *c, int64_t length, int64_t *room) {
    int64_t stride = *room + (c->adventurous && kd_one_in(c, 3) ? 1 + kd_below(c, 3) : 0);
    if (c->adventurous && kd_one_in(c, 30))
        stride = kd_below(c, 2);
    *room += (kd_max(length, 1) - 1) * stride;
    return stride;
}

/* A stride of the first axis, in blocks, with which the codes span over 2^32 bytes; or 0. */
static int64_t draw_far_stride(kd_case *c, const kd_format *format, kd_shape shape) {
    const int64_t rows = shape.size[0];
    if (!c->may_reach_far || rows < 2 || rows > MOST_FAR_ROWS || !kd_element_count(shape) || kd_one_in(c, 2))
        return 0;
    c->may_reach_far = false;
    return (INT64_C(1) << 32) / format->plane[KD_PLANE_CODES].bytes / (rows - 1) + 1;
}

void kd_declare_weights(kd_case *c, kd_weights weights, kd_shape shape, bool in_step) {
    const kd_format *format = &kd_formats[weights.format];
    const int row_axis = shape.rank - 2;
    const int64_t blocks = kd_columns(shape) / format->length, far = draw_far_stride(c, format, shape);
    int64_t strides[KD_MAX_RANK] = {0}, matrix_room = blocks;
    strides[row_axis] = draw_stride(c, shape.size[row_axis], &matrix_room);
    for (int which = 0; which < KD_PLANES; which++) {
        const int bytes = format->plane[which].bytes;
        if (!bytes)
            continue;
        int64_t room = matrix_room;
        for (int axis = row_axis - 1; axis >= 0 && (which == KD_PLANE_CODES || !in_step); axis--)
            strides[axis] = draw_stride(c, shape.size[axis], &room);
        kd_buffer *plane = declare_bytes(c, weights.plane[which], kd_with_columns(shape, blocks * bytes),
                                         (int)kd_min(bytes & -bytes, 16));
        plane->unit = bytes;
        for (int axis = 0; axis <= row_axis; axis++)
            plane->stride[axis] = strides[axis] * bytes;
        if (far)
            kd_reach_far(plane, 0, far * bytes);
    }
    if (format->codebook_bytes)
        declare_bytes(c, weights.codebook, KD_SHAPE(format->codebook_bytes), 8);
}

static void set_f16(uint8_t *bytes, double value) {
    uint16_t bits;
    kd_encode(KD_F16, &bits, 0, value);
    bytes[0] = (uint8_t)bits;
    bytes[1] = (uint8_t)(bits >> 8);
}

/* Any byte is a usual scale of NVFP4, and none is a bad one of that or of MXFP4. */
static void set_scales(kd_case *c, int32_t number, uint8_t *block, bool bad) {
    const kd_format *format = &kd_formats[number];
    for (int i = 0; i < format->f16_count; i++)
        set_f16(&block[format->f16_offset + 2 * i], kd_uniform(c, -0x1p-7, 0x1p-7));
    if (bad && format->f16_count) {
        int i = (int)kd_below(c, format->f16_count);
        set_f16(&block[format->f16_offset + 2 * i], KD_PICK(c, NAN, INFINITY, -INFINITY));
    }
    if (number == KD_U4_32 || number == KD_U4_128) {
        const float scale =
            (float)(bad ? KD_PICK(c, NAN, INFINITY, -INFINITY) : kd_uniform(c, -0x1p-7, 0x1p-7));
        memcpy(block, &scale, sizeof scale);
    }
    if (number == KD_MXFP4)
        block[0] = (uint8_t)(118 + kd_below(c, 6));
    if (number == KD_IQ1_M) /* the top of its exponent */
        block[55] = (block[55] & 0x8f) | 0x20;
}

static void draw_block(kd_case *c, int32_t format, uint8_t *block) {
    /* Now and then all codes are at one end, which shows a sum that is too narrow. */
    const int same = c->adventurous && kd_one_in(c, 16) ? (int)KD_PICK(c, 0, 0x7f, 0x80, 0xff) : -1;
    for (int i = 0; i < kd_bytes_of_block(&kd_formats[format]); i++)
        block[i] = (uint8_t)(same < 0 ? kd_next_random(&c->random) : (uint64_t)same);
}

static const uint8_t *codebook_of(kd_case *c, kd_weights weights) {
    return c->tensor[weights.codebook] ? kd_elements(c, c->tensor[weights.codebook]) : NULL;
}

static void fill_codebook(kd_case *c, kd_weights weights) {
    if (weights.format == KD_IQ1_S || weights.format == KD_IQ1_M) {
        kd_buffer *codebook = c->tensor[weights.codebook];
        codebook->dtype = KD_I8;
        kd_fill_uniform(c, weights.codebook, -1, 1);
        codebook->dtype = KD_U8;
    } else {
        kd_fill_uniform(c, weights.codebook, 1, 127);
    }
}

/* The bytes of one block in a plane's image. Rows are those of `frame`. */
static uint8_t *find_block(kd_case *c, int slot, kd_shape frame, int64_t row, int64_t block) {
    kd_buffer *plane = c->tensor[slot];
    uint8_t *elements = kd_elements(c, plane);
    kd_lanes rows = kd_rows_of(frame);
    int64_t offset = kd_walk_lane(plane, &rows, row).offset + block * plane->unit;
    return elements + (plane->period ? offset % plane->period : offset);
}

double kd_fill_weights(kd_case *c, kd_weights weights, kd_scale_range scales) {
    const kd_format *format = &kd_formats[weights.format];
    const kd_buffer *codes = c->tensor[weights.plane[KD_PLANE_CODES]];
    const int64_t row_blocks = kd_columns(codes->shape) / codes->unit;
    const int64_t all = kd_element_count(codes->shape) / codes->unit;
    const int64_t count = c->tiled ? kd_min(all, KD_PERIOD_UNITS) : all;
    const int64_t bad = scales == KD_ONE_BAD_SCALE ? kd_below(c, count) : -1;
    fill_codebook(c, weights);
    double typical = 0;
    for (int64_t i = 0; i < count; i++) {
        uint8_t block[KD_MOST_BLOCK_BYTES] = {0};
        draw_block(c, weights.format, block);
        if (scales != KD_ANY_SCALES)
            set_scales(c, weights.format, block, i == bad);
        kd_weight weight = format->decode(block, codebook_of(c, weights), (int)(i % format->length));
        typical += i == bad ? 0 : fabs(weight.code * weight.scale + weight.minimum) / (double)count;
        for (int which = 0; which < KD_PLANES; which++) {
            const int slot = weights.plane[which];
            if (!c->tensor[slot])
                continue;
            kd_block_to_plane(format->plane[which], block,
                              find_block(c, slot, codes->shape, i / row_blocks, i % row_blocks));
            c->tensor[slot]->has_values = true;
        }
    }
    return typical;
}

void kd_read_weights(kd_case *c, kd_weights weights, kd_shape frame, int64_t row, kd_weight *values) {
    const kd_format *format = &kd_formats[weights.format];
    const uint8_t *codebook = codebook_of(c, weights);
    for (int64_t number = 0; number < kd_columns(frame) / format->length; number++) {
        uint8_t block[KD_MOST_BLOCK_BYTES];
        for (int which = 0; which < KD_PLANES; which++)
            if (format->plane[which].bytes)
                kd_plane_to_block(format->plane[which],
                                  find_block(c, weights.plane[which], frame, row, number), block);
        for (int i = 0; i < format->length; i++)
            *values++ = format->decode(block, codebook, i);
    }
}
