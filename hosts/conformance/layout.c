#include "layout.h"

#include "random.h"

enum { MOST_FAR_ROWS = 300, FAR_GUARD = 256 };

typedef struct layout {
    int order[KD_MAX_RANK]; /* of the axes, innermost first */
    int64_t step;           /* the innermost stride */
    int64_t row_multiple;   /* of the next stride */
    bool gaps;
} layout;

static int64_t elements_in(int32_t dtype, int64_t bytes) {
    return dtype == KD_I4 ? 2 * bytes : kd_max(bytes / kd_max(kd_bytes(dtype, 1), 1), 1);
}

static void set_strides(kd_case *c, kd_buffer *buffer, const layout *plan) {
    int64_t stride = plan->step;
    for (int i = 0; i < buffer->shape.rank; i++) {
        int axis = plan->order[i];
        buffer->stride[axis] = stride;
        stride *= kd_max(buffer->shape.size[axis], 1);
        if (plan->gaps && kd_one_in(c, 1 + buffer->shape.rank / 2))
            stride += plan->row_multiple * (1 + kd_below(c, 3));
        stride = kd_round_up(stride, plan->row_multiple);
    }
}

/* The rows of i4 start on a byte, so its last axis stays innermost: `fixed` is 1. */
static void shuffle_axes(layout *plan, int rank, int fixed, uint64_t seed) {
    for (int i = fixed + 1; i < rank; i++) {
        for (int at = i; at > fixed && kd_next_random(&seed) % 3; at--) {
            int axis = plan->order[at];
            plan->order[at] = plan->order[at - 1];
            plan->order[at - 1] = axis;
        }
    }
}

static void scatter(kd_case *c, kd_buffer *buffer, layout *plan) {
    bool nibbles = buffer->dtype == KD_I4;
    if (c->order_seed % 3 || kd_one_in(c, 3))
        shuffle_axes(plan, buffer->shape.rank, nibbles,
                     c->order_seed % 3 == 1 ? c->order_seed : kd_next_random(&c->random));
    plan->step = (int64_t)KD_PICK(c, 1, 1, 1, 2, 3);
    plan->gaps = kd_one_in(c, 2);
    if (kd_one_in(c, 2))
        buffer->shift = (int)kd_bytes(buffer->dtype, kd_below(c, 9));
}

/* An axis of length 1 may have any stride, and an input may repeat or overlap its rows. */
static void bend_strides(kd_case *c, kd_buffer *buffer, bool scattered) {
    int64_t whole_byte = elements_in(buffer->dtype, 1);
    for (int axis = 0; axis < buffer->shape.rank - (buffer->dtype == KD_I4); axis++) {
        if (buffer->shape.size[axis] == 1 && kd_one_in(c, 4)) {
            buffer->stride[axis] = (int64_t)KD_PICK(c, 0, 1, 7, 1 << 20) * whole_byte;
        } else if (!buffer->output && kd_one_in(c, scattered ? 8 : 60)) {
            buffer->stride[axis] = kd_one_in(c, 4) ? whole_byte : 0;
            buffer->repeats = true;
        }
    }
}

/* The longest stride among axes that have several elements, or -1. */
static int outermost_axis(const kd_buffer *buffer) {
    int outermost = -1;
    for (int axis = 0; axis < buffer->shape.rank; axis++)
        if (buffer->shape.size[axis] > 1 &&
            (outermost < 0 || buffer->stride[axis] > buffer->stride[outermost]))
            outermost = axis;
    return outermost;
}

void kd_reach_far(kd_buffer *buffer, int axis, int64_t stride) {
    buffer->stride[axis] = 0;
    buffer->stride[axis] = elements_in(buffer->dtype, kd_round_up(kd_span_bytes(buffer) + FAR_GUARD, 16));
    buffer->far_axis = axis;
    buffer->far_stride = stride;
}

static void maybe_reach_far(kd_case *c, kd_buffer *buffer) {
    int axis = outermost_axis(buffer), bits = kd_dtype_bits(buffer->dtype);
    if (axis < 0 || buffer->shape.size[axis] > MOST_FAR_ROWS || bits > 32 || !kd_span_bytes(buffer) ||
        (bits == 4 && axis == buffer->shape.rank - 1) || !kd_one_in(c, 2))
        return;
    int64_t reach = INT64_C(1) << (bits < 32 && kd_one_in(c, 2) ? 32 : 31);
    kd_reach_far(buffer, axis, kd_round_up(reach / (buffer->shape.size[axis] - 1) + 1, 64));
    c->may_reach_far = false;
}

static kd_edge draw_edge(kd_case *c) {
    return (kd_edge)KD_PICK(c, KD_FENCED, KD_ENDS_MEMORY, KD_ENDS_MEMORY, KD_STARTS_MEMORY);
}

static void arrange(kd_case *c, kd_buffer *buffer) {
    kd_arrangement arrangement = c->arrangement;
    if (c->adventurous && kd_one_in(c, 16))
        arrangement = (kd_arrangement)kd_below(c, KD_SCATTERED + 1);

    layout plan = {.step = 1, .row_multiple = elements_in(buffer->dtype, arrangement == KD_PADDED ? 16 : 1)};
    for (int i = 0; i < buffer->shape.rank; i++)
        plan.order[i] = buffer->shape.rank - 1 - i;
    if (arrangement == KD_SHIFTED)
        buffer->shift = (int)kd_bytes(buffer->dtype, 1);
    else if (arrangement == KD_SPACED)
        plan.step = 2;
    else if (arrangement == KD_SCATTERED)
        scatter(c, buffer, &plan);
    else if (c->adventurous && kd_one_in(c, 3))
        buffer->shift = 16 * (int)kd_below(c, 8);
    if (c->adventurous && (arrangement == KD_PADDED || arrangement == KD_SHIFTED))
        plan.gaps = kd_one_in(c, 3);
    set_strides(c, buffer, &plan);

    if (c->adventurous) {
        buffer->edge = draw_edge(c);
        bend_strides(c, buffer, arrangement == KD_SCATTERED);
    }
    if (c->may_reach_far)
        maybe_reach_far(c, buffer);
}

static kd_buffer *declare(kd_case *c, int slot, kd_buffer buffer) {
    c->storage[slot] = buffer;
    c->tensor[slot] = &c->storage[slot];
    arrange(c, c->tensor[slot]);
    return c->tensor[slot];
}

kd_buffer *kd_input(kd_case *c, int slot, int32_t dtype, kd_shape shape) {
    return declare(c, slot, (kd_buffer){.dtype = dtype, .shape = shape});
}

kd_buffer *kd_output(kd_case *c, int slot, int32_t dtype, kd_shape shape) {
    return declare(c, slot, (kd_buffer){.dtype = dtype, .shape = shape, .output = true});
}

kd_buffer *kd_packed(kd_case *c, int slot, int32_t dtype, kd_shape shape, bool output) {
    kd_buffer *buffer = c->tensor[slot] = &c->storage[slot];
    *buffer = (kd_buffer){.dtype = dtype, .shape = shape, .output = output};
    for (int64_t axis = shape.rank - 1, stride = 1; axis >= 0; axis--) {
        buffer->stride[axis] = stride;
        stride *= kd_max(shape.size[axis], 1);
    }
    if (c->adventurous)
        buffer->edge = draw_edge(c);
    return buffer;
}
