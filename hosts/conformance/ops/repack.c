#include "ops/planes.h"
#include "ops/rows.h"

enum { BLOCKS, FIRST_PLANE };

/* What one plane's row is, given the row of blocks, or the reverse. */
static void convert_row(const kd_format *format, kd_stretch stretch, bool to_planes, int64_t blocks,
                        const double *from, kd_truth *to) {
    const int block_bytes = kd_bytes_of_block(format);
    for (int64_t number = 0; number < blocks; number++) {
        const int64_t in_blocks = number * block_bytes + stretch.offset, in_plane = number * stretch.bytes;
        uint8_t block[KD_MOST_BLOCK_BYTES], plane[KD_MOST_BLOCK_BYTES];
        uint8_t *source = to_planes ? block + stretch.offset : plane;
        const uint8_t *result = to_planes ? plane : block + stretch.offset;
        for (int i = 0; i < stretch.bytes; i++)
            source[i] = (uint8_t)from[(to_planes ? in_blocks : in_plane) + i];
        if (to_planes)
            kd_block_to_plane(stretch, block, plane);
        else
            kd_plane_to_block(stretch, plane, block);
        for (int i = 0; i < stretch.bytes; i++)
            to[(to_planes ? in_plane : in_blocks) + i] = kd_exactly(result[i]);
    }
}

static void expect(kd_case *c) {
    const kd_format *format = &kd_formats[c->args.repack.format];
    const bool to_planes = c->args.repack.to == KD_TO_PLANES;
    kd_lanes rows = kd_rows_of(c->tensor[BLOCKS]->shape);
    double *from = KD_SCRATCH(c, double, rows.length);
    kd_truth *to = KD_SCRATCH(c, kd_truth, rows.length);
    kd_sample sample = kd_sample_lanes(c, &rows);
    for (int64_t n = 0; n < sample.count; n++) {
        int64_t row = kd_sample_at(sample, n);
        for (int which = 0; which < KD_PLANES; which++) {
            const int slot = FIRST_PLANE + which;
            if (!c->tensor[slot])
                continue;
            kd_lanes plane_rows = kd_rows_of(c->tensor[slot]->shape);
            kd_read(c, to_planes ? BLOCKS : slot, to_planes ? &rows : &plane_rows, row, from);
            convert_row(format, format->plane[which], to_planes, rows.length / kd_bytes_of_block(format),
                        from, to);
            if (to_planes)
                kd_expect(c, slot, &plane_rows, row, to);
        }
        if (!to_planes)
            kd_expect(c, BLOCKS, &rows, row, to);
    }
}

/* The last axis of `shape` counts blocks. A file's blocks may lie at any address. */
static void declare_tensors(kd_case *c, kd_shape shape) {
    const kd_format *format = &kd_formats[c->args.repack.format];
    for (int slot = BLOCKS; slot < FIRST_PLANE + KD_PLANES; slot++) {
        const bool is_plane = slot != BLOCKS, output = is_plane == (c->args.repack.to == KD_TO_PLANES);
        const int bytes = is_plane ? format->plane[slot - FIRST_PLANE].bytes : kd_bytes_of_block(format);
        if (!bytes)
            continue;
        kd_buffer *buffer =
            kd_packed(c, slot, KD_U8, kd_with_columns(shape, kd_columns(shape) * bytes), output);
        if (c->adventurous)
            buffer->shift = (int)((is_plane ? kd_min(bytes & -bytes, 16) : 1) * kd_below(c, 4));
    }
}

static void fill(kd_case *c) {
    for (int slot = BLOCKS; slot < FIRST_PLANE + KD_PLANES; slot++)
        if (c->tensor[slot] && !c->tensor[slot]->output)
            kd_fill_uniform(c, slot, 0, UINT8_MAX);
}

static void draw(kd_case *c) {
    c->args.repack.format = kd_draw_format(c);
    c->args.repack.to = (int32_t)kd_below(c, 2);
    c->budget = 4 * c->budget / kd_bytes_of_block(&kd_formats[c->args.repack.format]);
    declare_tensors(c, kd_draw_rows(c, 1));
    fill(c);
}

static void declare(kd_case *c, const char *problem) {
    declare_tensors(c, KD_SHAPE(kd_problem_number(problem, "blocks"), 1));
}

static void formats(kd_case *c, int variant) {
    c->args.repack.to = kd_digit(&variant, 2);
    c->args.repack.format = variant;
    declare_tensors(c, KD_SHAPE(3));
    fill(c);
}

const kd_op_spec kd_spec_repack = {
    .draw = draw,
    .declare = declare,
    .fill = fill,
    .expect = expect,
    .families = (const kd_family[]){{"formats", 2 * KD_FORMATS, formats}, {0}},
    .model_problems = (const char *const[]){"repack blocks=229376 format=q4_k",
                                            "repack blocks=65536 format=q6_k to=blocks", NULL},
};
