#include "draw.h"

void kd_draw_setting(kd_case *c, int64_t usual_budget, int64_t rare_budget) {
    c->budget = kd_one_in(c, 10) ? rare_budget : usual_budget;
    c->arrangement = (kd_arrangement)KD_PICK(c, KD_PACKED, KD_PACKED, KD_PACKED, KD_PADDED, KD_PADDED,
                                             KD_PADDED, KD_PADDED, KD_SHIFTED, KD_SCATTERED, KD_SCATTERED);
    c->adventurous = true;
    c->may_reach_far = kd_one_in(c, 40);
    c->order_seed = kd_next_random(&c->random);
    /* NaN spreads from wherever it is read, but an op that skips NaN needs a huge number instead. */
    c->poison = kd_one_in(c, 3) ? 0x7b : 0xff;
}

int64_t kd_draw_length(kd_case *c, int64_t most) {
    most = kd_max(most, 1);
    double height = kd_uniform(c, 0, 1);
    int64_t length = (int64_t)pow((double)most + 1, kd_one_in(c, 2) ? height : cbrt(height));
    int64_t power = INT64_C(1) << ilogb((double)length);
    switch (kd_below(c, 6)) {
    case 0: length = power; break;
    case 1: length = power + (int64_t)KD_PICK(c, -16, -8, -1, -1, 1, 1, 2, 4, 8, 16, 32); break;
    case 2: length = kd_round_up(length, kd_max(power / 4, 1)); break;
    case 3: length = kd_round_up(length, (int64_t)KD_PICK(c, 4, 8, 16, 32, 64)); break;
    default: break;
    }
    return kd_max(kd_min(length, most), 1);
}

/* Any rank, with sizes whose product is at most `budget`. */
static kd_shape draw_any_shape(kd_case *c, int64_t budget) {
    kd_shape shape = {.rank = (int)KD_PICK(c, 0, 1, 2, 3, 3, 4, 4, 4, 5, 6, 8)};
    int first = (int)kd_below(c, shape.rank);
    for (int i = 0; i < shape.rank; i++) {
        int64_t size = kd_draw_length(c, (int64_t)pow((double)budget, fmin(1, 1.5 / (shape.rank - i))));
        shape.size[(first + i) % shape.rank] = size;
        budget /= size;
    }
    return shape;
}

static kd_shape draw_rows(kd_case *c, int64_t cols) {
    int64_t rows = kd_draw_length(c, c->budget / cols);
    if (kd_one_in(c, 4)) {
        int64_t outer = 1 + kd_below(c, kd_min(rows, 4));
        return KD_SHAPE(outer, rows / outer, cols);
    }
    return rows == 1 && kd_one_in(c, 2) ? KD_SHAPE(cols) : KD_SHAPE(rows, cols);
}

static kd_shape rarely_emptied(kd_case *c, kd_shape shape) {
    if (shape.rank > 0 && kd_one_in(c, 50))
        shape.size[kd_below(c, shape.rank)] = 0;
    return shape;
}

kd_shape kd_draw_reduction(kd_case *c) {
    kd_shape shape;
    if (kd_below(c, 10) < 6) {
        shape = draw_rows(c, kd_draw_length(c, c->budget));
        c->axes = kd_one_in(c, 2) ? 0 : KD_AXIS(shape.rank - 1);
    } else if (kd_one_in(c, 2)) {
        int64_t first = kd_draw_length(c, c->budget / 2), second = kd_draw_length(c, c->budget / first);
        int64_t rows = kd_draw_length(c, c->budget / first / second);
        shape = kd_one_in(c, 2) ? KD_SHAPE(rows, first, second) : KD_SHAPE(rows, second, first);
        c->axes = KD_AXIS(1);
    } else {
        shape = draw_any_shape(c, c->budget);
        c->axes = (uint32_t)kd_below(c, INT64_C(1) << shape.rank);
    }
    return rarely_emptied(c, shape);
}

kd_shape kd_draw_shape(kd_case *c, int64_t step) {
    if (!kd_one_in(c, 4))
        return rarely_emptied(c, draw_rows(c, step * kd_draw_length(c, c->budget / step)));
    kd_shape shape = draw_any_shape(c, kd_max(c->budget / step, 1));
    if (shape.rank == 0)
        return step > 1 ? KD_SHAPE(step) : shape;
    shape.size[shape.rank - 1] *= step;
    return rarely_emptied(c, shape);
}

int32_t kd_draw_float_type(kd_case *c) {
    return (int32_t)KD_PICK(c, KD_F32, KD_F32, KD_F16, KD_BF16);
}

int32_t kd_draw_type_like(kd_case *c, int32_t dtype) {
    return kd_one_in(c, 3) ? kd_draw_float_type(c) : dtype;
}

kd_buffer *kd_draw_broadcast(kd_case *c, int slot, int32_t dtype, kd_shape shape) {
    uint32_t shared = kd_one_in(c, 2) ? 0 : (uint32_t)kd_below(c, INT64_C(1) << shape.rank);
    if (shape.rank > 0 && !kd_one_in(c, 3))
        shared &= ~KD_AXIS(shape.rank - 1);
    kd_buffer *buffer = kd_input(c, slot, dtype, kd_collapsed(shape, shared));
    if (kd_one_in(c, 2))
        buffer->hidden_axes = shared & ~(shared + 1); /* the leading ones */
    return buffer;
}

void kd_draw_input_for(kd_case *c, int slot, int32_t dtype, int out_slot) {
    kd_buffer *out = c->tensor[out_slot];
    bool taken = false;
    for (int other = 0; other < KD_SLOTS; other++)
        taken |= other != out_slot && c->tensor[other] == out;
    if (!taken && dtype == out->dtype && kd_one_in(c, 4))
        c->tensor[slot] = out;
    else
        kd_input(c, slot, dtype, out->shape);
}

void kd_draw_blend(kd_case *c, int out_slot) {
    if (kd_one_in(c, 4))
        c->alpha = (float)KD_PICK(c, 0.5, -1, 2, -0.3, 1.7, 100);
    if (kd_one_in(c, 4))
        c->beta = (float)KD_PICK(c, 1, 0.5, -1, 0.3, -0.0);
    const kd_buffer *out = c->tensor[out_slot];
    double reach = kd_is_floating(out->dtype) ? KD_PICK(c, 1e-3, 1, 10) : 127;
    if (c->beta != 0 && !out->has_values)
        kd_fill_uniform(c, out_slot, -reach, reach);
}
