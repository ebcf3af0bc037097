/* quantize. A partial is the greatest of x and of -x, each at least 0; the first is NaN if any x is. */
#include "quantize/args.h"
#include "rows/codes.h"
#include "rows/cpu/lanes.h"

typedef struct state {
    kd_lane_floats high, depth, flags, inverse, zero;
    kd_stage stage;
} state;

static void measure(const kd_tile *tile, const void *work, kd_partial *partials, void *scratch) {
    (void)work;
    state *s = scratch;
    kd_fill_lanes(tile, s->high, 0);
    kd_fill_lanes(tile, s->depth, 0);
    kd_fill_lanes(tile, s->flags, 0);
    KD_EACH_CHUNK (chunk, tile) {
        kd_panel panel = kd_read(tile, chunk, KD_QUANTIZE_X, 0, s->stage);
        for (int lane = 0; lane < tile->width; lane += KD_GROUP_FLOATS) {
            kd_floats high[KD_GROUP], depth[KD_GROUP], x[KD_GROUP];
            kd_ints nans[KD_GROUP] = {0};
            kd_get_lanes(high, s->high + lane);
            kd_get_lanes(depth, s->depth + lane);
            for (int step = 0; step < chunk.steps; step++) {
                kd_load_group(x, panel, step, lane);
                KD_EACH_VECTOR (i) {
                    high[i] = kd_greater(x[i], high[i]);
                    depth[i] = kd_greater(-x[i], depth[i]);
                    nans[i] |= kd_is_nan(x[i]);
                }
            }
            kd_put_lanes(high, s->high + lane);
            kd_put_lanes(depth, s->depth + lane);
            kd_raise_flags(nans, s->flags + lane);
        }
    }
    for (int output = 0; output < tile->outputs; output++) {
        float high = kd_output_max(tile, s->flags, output) != 0 ? NAN : kd_output_max(tile, s->high, output);
        partials[output] = (kd_partial){high, {kd_output_max(tile, s->depth, output)}};
    }
}

/* A NaN `first` stays. */
KD_INLINE double greater(double first, double second) {
    return second > first ? second : first;
}

static void merge(const void *work, kd_partial *earlier, const kd_partial *later, int count) {
    (void)work;
    for (int i = 0; i < count; i++) {
        earlier[i].value = isnan(later[i].value) ? later[i].value : greater(earlier[i].value, later[i].value);
        earlier[i].other = greater(earlier[i].other, later[i].other);
    }
}

/* Reads or computes an output's scale and zero point. The tile that opens the row writes them. */
static void find_scale(const kd_tile *tile, const kd_quantize_work *work, const kd_partial *partials,
                       int output, state *s) {
    float *scale_at = (float *)work->space.operand[KD_QUANTIZE_SCALE].data;
    int32_t *zero_at = (int32_t *)work->space.operand[KD_QUANTIZE_ZERO].data;
    scale_at += kd_output_at(tile, KD_QUANTIZE_SCALE, output);
    if (zero_at)
        zero_at += kd_output_at(tile, KD_QUANTIZE_ZERO, output);

    float scale;
    int32_t zero = 0;
    if (work->given) {
        scale = *scale_at;
        zero = zero_at ? *zero_at : 0;
    } else {
        float high = (float)partials[output].value, low = -(float)partials[output].other;
        scale = zero_at ? kd_asymmetric_scale(low, high) : kd_symmetric_scale((float)greater(high, -low));
        if (zero_at)
            zero = kd_zero_point(low, high, scale);
        if (tile->first == 0) {
            *scale_at = scale;
            if (zero_at)
                *zero_at = zero;
        }
    }
    s->inverse[output] = 1 / scale;
    s->zero[output] = (float)zero;
}

static void finish(const kd_tile *tile, const void *work, const kd_partial *partials, void *scratch) {
    const kd_blend plain = {1, 0};
    state *s = scratch;
    for (int output = 0; output < tile->outputs; output++)
        find_scale(tile, work, partials, output, s);
    kd_spread_lanes(tile, s->inverse);
    kd_spread_lanes(tile, s->zero);

    KD_EACH_CHUNK (chunk, tile) {
        kd_panel x = kd_read(tile, chunk, KD_QUANTIZE_X, 0, s->stage);
        kd_panel q = kd_begin_write(tile, chunk, KD_QUANTIZE_Q, plain, s->stage);
        for (int lane = 0; lane < tile->width; lane += KD_GROUP_FLOATS) {
            kd_floats inverse[KD_GROUP], zero[KD_GROUP], values[KD_GROUP];
            kd_get_lanes(inverse, s->inverse + lane);
            kd_get_lanes(zero, s->zero + lane);
            for (int step = 0; step < chunk.steps; step++) {
                kd_load_group(values, x, step, lane);
                char *to = kd_group_at(q, step, lane);
                KD_EACH_VECTOR (i) {
                    kd_floats steps = values[i] * inverse[i]; /* as kd_code */
                    kd_floats code = kd_rint(kd_select(kd_is_nan(steps), kd_floats_of(0), steps)) + zero[i];
                    if (q.view.dtype == KD_I8)
                        kd_store_i8(to + i * KD_LANES, code);
                    else
                        kd_store_floats(to + i * sizeof code, code);
                }
            }
        }
        kd_end_write(tile, chunk, KD_QUANTIZE_Q, plain, s->stage, q);
    }
}

KD_CPU_ROW_KERNEL(kd_quantize_rows, measure, merge, finish);
