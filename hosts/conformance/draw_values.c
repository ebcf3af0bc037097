#include "draw.h"
#include "lanes.h"

#include <float.h>

typedef enum pattern {
    EVEN,
    POSITIVE,
    NEGATIVE,
    CONSTANT, /* every addition rounds the same way */
    RISING,   /* each element is a new maximum */
    SPIKED,   /* one extreme, often late */
    TIED,
    OFFSET, /* a small spread around a large mean */
    CANCELLING,
    ANY_EXPONENT,
    PATTERNS
} pattern;

static double draw_element(kd_case *c, pattern kind, int64_t at, int64_t count) {
    double unit = kd_uniform(c, -1, 1);
    switch (kind) {
    case POSITIVE: return fabs(unit);
    case NEGATIVE: return -fabs(unit);
    case CONSTANT: return 1;
    case RISING: return 2.0 * (double)(at + 1) / (double)count - 1;
    case SPIKED: return unit / 16;
    case TIED: return rint(unit * 2) / 2;
    case OFFSET: return 1 - fabs(unit) / 1024;
    case CANCELLING: return (at % 2 ? -1 : 1) * (1 - fabs(unit) / 64);
    case ANY_EXPONENT: return ldexp(unit, -(int)kd_below(c, 40));
    default: return unit;
    }
}

/* Often at an end, where tails are handled. */
static int64_t draw_position(kd_case *c, int64_t count) {
    switch (kd_below(c, 4)) {
    case 0: return 0;
    case 1: return count - 1 - kd_below(c, kd_min(count, 3));
    default: return kd_below(c, count);
    }
}

static void add_specials(kd_case *c, double *values, int64_t count) {
    double special = KD_PICK(c, NAN, INFINITY, -INFINITY, -INFINITY);
    if (kd_one_in(c, 3)) {
        int64_t split = kd_one_in(c, 3) ? count : kd_below(c, count);
        bool from_start = kd_one_in(c, 2);
        for (int64_t i = 0; i < split; i++)
            values[from_start ? i : count - 1 - i] = special;
        if (!kd_one_in(c, 4))
            return;
    }
    do {
        special = kd_one_in(c, 2) ? special : KD_PICK(c, NAN, INFINITY, -INFINITY, 0.0, -0.0);
        values[draw_position(c, count)] = special;
    } while (kd_one_in(c, 2));
}

static double draw_magnitude(kd_case *c, double largest) {
    double magnitude = kd_one_in(c, 4)
                           ? KD_PICK(c, 1e-42, 1e-37, 1e-25, 1e-19, 1e-6, 1e4, 1e8, 1e19, 1e30, FLT_MAX)
                           : KD_PICK(c, 0.1, 1, 1, 4, 8, 16, 50, 100);
    return fmin(magnitude, largest) * (kd_one_in(c, 4) ? 1 : kd_uniform(c, 0.5, 1));
}

static void draw_pattern(kd_case *c, double *values, int64_t count, double largest) {
    pattern kind = kd_one_in(c, 3) ? EVEN : (pattern)kd_below(c, PATTERNS);
    double magnitude = kd_one_in(c, 60) ? 0 : draw_magnitude(c, largest);
    if (kind != POSITIVE && kind != NEGATIVE && kd_one_in(c, 4))
        magnitude = -magnitude;
    for (int64_t i = 0; i < count; i++)
        values[i] = magnitude * draw_element(c, kind, i, count);
    if (kind == SPIKED)
        do
            values[draw_position(c, count)] = magnitude;
        while (kd_one_in(c, 3));
}

void kd_giant_and_dust(double *values, int64_t count, kd_summand summand) {
    const double dust = 0x1.fp-25;
    double rest = summand == KD_SUM_OF_VALUES ? dust : summand == KD_SUM_OF_SQUARES ? sqrt(dust) : log(dust);
    for (int64_t i = 0; i < count; i++)
        values[i] = i > 0 ? rest : summand != KD_SUM_OF_EXPONENTIALS;
}

void kd_draw_values(kd_case *c, double *values, int64_t count, kd_taste taste) {
    if (count == 0)
        return;
    if (kd_one_in(c, 10))
        kd_giant_and_dust(values, count, (kd_summand)kd_below(c, KD_SUM_OF_EXPONENTIALS + 1));
    else
        draw_pattern(c, values, count, taste.largest);
    if (taste.specials && kd_one_in(c, 2))
        add_specials(c, values, count);
}

void kd_draw_tensor(kd_case *c, int slot, uint32_t axes, kd_taste taste) {
    kd_lanes lanes = kd_lanes_of(c->tensor[slot]->shape, axes);
    double *values = KD_SCRATCH(c, double, lanes.length);
    taste.largest = fmin(taste.largest, kd_largest(c->tensor[slot]->dtype));
    for (int64_t lane = 0; lane < lanes.count; lane++) {
        kd_draw_values(c, values, lanes.length, taste);
        kd_write(c, slot, &lanes, lane, values);
    }
}

static double draw_in_range(kd_case *c, int32_t dtype, double low, double high) {
    return kd_is_floating(dtype) ? kd_uniform(c, low, high)
                                 : low + (double)kd_below(c, (int64_t)(high - low) + 1);
}

void kd_fill_uniform(kd_case *c, int slot, double low, double high) {
    kd_buffer *buffer = c->tensor[slot];
    if (!buffer)
        return;
    void *elements = kd_elements(c, buffer);
    buffer->has_values = true;
    for (int64_t i = 0; i < buffer->period; i++)
        kd_encode(buffer->dtype, elements, i, draw_in_range(c, buffer->dtype, low, high));
    if (buffer->period)
        return;
    kd_lanes all = kd_whole(buffer->shape);
    for (kd_walk walk = kd_walk_lane(buffer, &all, 0); walk.index < all.length; kd_step(&walk))
        kd_encode(buffer->dtype, elements, walk.offset, draw_in_range(c, buffer->dtype, low, high));
}
