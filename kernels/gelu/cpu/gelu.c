/* gelu and gelu_backward: a function of x, times an optional factor. */
#include "gelu/args.h"
#include "gelu/formula.h"
#include "rows/cpu/tile.h"

typedef struct state {
    kd_stage stage, factor_stage;
} state;

KD_INLINE void apply(kd_floats x[KD_GROUP], int32_t form, bool slope) {
    if (form == KD_GELU_ERF) {
        KD_EACH_VECTOR (i)
            x[i] = slope ? kd_gelu_erf_slope(x[i]) : kd_gelu_erf(x[i]);
    } else if (form == KD_GELU_TANH) {
        KD_EACH_VECTOR (i)
            x[i] = slope ? kd_gelu_tanh_slope(x[i]) : kd_gelu_tanh(x[i]);
    } else {
        KD_EACH_VECTOR (i)
            x[i] = slope ? kd_gelu_quick_slope(x[i]) : kd_gelu_quick(x[i]);
    }
}

KD_INLINE void map(const kd_tile *tile, const kd_gelu_work *work, state *s, bool slope) {
    const bool has_factor = slope || work->space.operand[KD_GELU_FACTOR].data;
    const int32_t form = work->form;
    KD_EACH_CHUNK (chunk, tile) {
        kd_panel x = kd_read(tile, chunk, KD_GELU_X, 0, s->stage);
        kd_panel factor = has_factor ? kd_read(tile, chunk, KD_GELU_FACTOR, 0, s->factor_stage) : x;
        kd_panel out = kd_begin_write(tile, chunk, KD_GELU_OUT, work->blend, s->stage);
        for (int lane = 0; lane < tile->width; lane += KD_GROUP_FLOATS) {
            for (int step = 0; step < chunk.steps; step++) {
                kd_floats values[KD_GROUP], factors[KD_GROUP];
                kd_load_group(values, x, step, lane);
                apply(values, form, slope);
                if (has_factor) {
                    kd_load_group(factors, factor, step, lane);
                    KD_EACH_VECTOR (i)
                        values[i] *= factors[i];
                }
                kd_store_group(values, out, step, lane);
            }
        }
        kd_end_write(tile, chunk, KD_GELU_OUT, work->blend, s->stage, out);
    }
}

static void forward(const kd_tile *tile, const void *work, const kd_partial *partials, void *scratch) {
    (void)partials;
    map(tile, work, scratch, false);
}

static void backward(const kd_tile *tile, const void *work, const kd_partial *partials, void *scratch) {
    (void)partials;
    map(tile, work, scratch, true);
}

KD_ROW_KERNEL(kd_gelu_rows, NULL, NULL, forward);
KD_ROW_KERNEL(kd_gelu_backward_rows, NULL, NULL, backward);
