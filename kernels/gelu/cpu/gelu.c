/* gelu and gelu_backward: a function of x, times an optional factor. */
#include "arch/activation.h"
#include "gelu/args.h"
#include "rows/cpu/tile.h"

typedef struct state {
    kd_stage stage, factor_stage;
} state;

KD_INLINE void apply(int32_t form, kd_floats x[KD_GROUP]) {
    KD_WITH_CURVE(form, KD_EACH_VECTOR (i) x[i] = kd_activate(curve, slope, x[i]));
}

KD_INLINE void apply_product(int32_t form, float alpha, const kd_floats factors[KD_GROUP],
                             kd_floats x[KD_GROUP]) {
    kd_scaled scaled[KD_GROUP];
    KD_WITH_CURVE(form, KD_EACH_VECTOR (i) scaled[i] = kd_activate_scaled(curve, slope, x[i]));
    KD_EACH_VECTOR (i)
        x[i] = kd_product(scaled[i], factors[i], alpha);
}

KD_INLINE void map(const kd_tile *tile, const kd_gelu_work *work, state *s, bool plain) {
    const int32_t form = work->form;
    const bool has_factor = !plain && work->space.operand[KD_GELU_FACTOR].data;
    const float alpha = work->blend.alpha;
    const kd_blend blend = {1, work->blend.beta};
    KD_EACH_CHUNK (chunk, tile) {
        kd_panel x = kd_read(tile, chunk, KD_GELU_X, 0, s->stage);
        kd_panel factor = has_factor ? kd_read(tile, chunk, KD_GELU_FACTOR, 0, s->factor_stage) : x;
        kd_panel out = kd_begin_write(tile, chunk, KD_GELU_OUT, blend, s->stage);
        for (int lane = 0; lane < tile->width; lane += KD_GROUP_FLOATS) {
            for (int step = 0; step < chunk.steps; step++) {
                kd_floats values[KD_GROUP], factors[KD_GROUP];
                kd_load_group(values, x, step, lane);
                KD_EACH_VECTOR (i)
                    factors[i] = kd_floats_of(1);
                if (has_factor)
                    kd_load_group(factors, factor, step, lane);
                if (plain)
                    apply(form, values);
                else
                    apply_product(form, alpha, factors, values);
                kd_store_group(values, out, step, lane);
            }
        }
        kd_end_write(tile, chunk, KD_GELU_OUT, blend, s->stage, out);
    }
}

static void finish(const kd_tile *tile, const void *any_work, const kd_partial *partials, void *scratch) {
    (void)partials;
    const kd_gelu_work *work = any_work;
    if (!work->space.operand[KD_GELU_FACTOR].data && work->blend.alpha == 1)
        map(tile, work, scratch, true);
    else
        map(tile, work, scratch, false);
}

KD_CPU_ROW_KERNEL(kd_gelu_rows, NULL, NULL, finish);
