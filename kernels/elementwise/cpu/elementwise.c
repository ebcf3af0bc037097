/* elementwise: a function of a and an optional b. */
#include "elementwise/formula.h"
#include "rows/cpu/codes.h"

typedef struct state {
    kd_stage a, b;
} state;

static void finish(const kd_tile *tile, const void *any_work, const kd_partial *partials, void *scratch) {
    (void)partials;
    const kd_elementwise_work *work = any_work;
    const bool has_b = work->space.operand[KD_LAYER_OTHER].data;
    state *s = scratch;
    KD_EACH_CHUNK (chunk, tile) {
        kd_panel a = kd_read(tile, chunk, KD_LAYER_X, 0, s->a);
        kd_panel b = has_b ? kd_read(tile, chunk, KD_LAYER_OTHER, 0, s->b) : a;
        kd_panel y = kd_begin_write_with_codes(tile, chunk, work->q_scale, s->a);
        for (int step = 0; step < chunk.steps; step++) {
            for (int lane = 0; lane < tile->width; lane += KD_GROUP_FLOATS) {
                kd_floats values[KD_GROUP], others[KD_GROUP];
                kd_load_group(values, a, step, lane);
                KD_EACH_VECTOR (i)
                    others[i] = kd_floats_of(1);
                if (has_b)
                    kd_load_group(others, b, step, lane);
                kd_elementwise_apply(work, values, others, KD_GROUP);
                kd_store_group(values, y, step, lane);
            }
        }
        kd_end_write_with_codes(tile, chunk, work->q_scale, s->a, y);
    }
}

KD_CPU_ROW_KERNEL(kd_elementwise_rows, NULL, NULL, finish);
