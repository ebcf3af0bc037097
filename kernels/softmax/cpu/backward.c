/* softmax_backward. A partial is the sum of y * dy, or in the log form of dy. */
#include "rows/cpu/lanes.h"
#include "softmax/formula.h"

typedef struct state {
    kd_lane_floats total;
    kd_lane_sums sums;
    kd_stage y_stage, dy_stage;
} state;

static void measure(const kd_tile *tile, const void *work, kd_partial *partials, void *scratch) {
    const bool log_form = ((const kd_softmax_backward_work *)work)->algo == KD_SOFTMAX_LOG;
    state *s = scratch;
    kd_clear_sums(tile, s->sums);
    KD_EACH_CHUNK (chunk, tile) {
        kd_panel dy = kd_read(tile, chunk, KD_SOFTMAX_BACKWARD_DY, 0, s->dy_stage);
        kd_panel y = log_form ? dy : kd_read(tile, chunk, KD_SOFTMAX_BACKWARD_Y, 0, s->y_stage);
        for (int lane = 0; lane < tile->width; lane += KD_GROUP_FLOATS) {
            kd_group_sums sums = kd_get_sums(s->sums + lane);
            for (int step = 0; step < chunk.steps; step++) {
                kd_floats gradient[KD_GROUP], value[KD_GROUP];
                kd_load_group(gradient, dy, step, lane);
                if (log_form) {
                    kd_add_group(&sums, gradient);
                } else {
                    kd_load_group(value, y, step, lane);
                    kd_add_products(&sums, value, gradient);
                }
            }
            kd_put_sums(&sums, s->sums + lane);
        }
    }
    for (int output = 0; output < tile->outputs; output++)
        partials[output] = (kd_partial){kd_output_sum(tile, s->sums, output)};
}

static void merge(const void *work, kd_partial *earlier, const kd_partial *later, int count) {
    (void)work;
    for (int i = 0; i < count; i++)
        earlier[i].value += later[i].value;
}

static void finish(const kd_tile *tile, const void *any_work, const kd_partial *partials, void *scratch) {
    const kd_softmax_backward_work *work = any_work;
    const bool log_form = work->algo == KD_SOFTMAX_LOG;
    const float alpha = work->blend.alpha;
    const kd_blend blend = {1, work->blend.beta};
    state *s = scratch;
    for (int output = 0; output < tile->outputs; output++)
        s->total[output] = (float)partials[output].value;
    kd_spread_lanes(tile, s->total);

    KD_EACH_CHUNK (chunk, tile) {
        kd_panel y = kd_read(tile, chunk, KD_SOFTMAX_BACKWARD_Y, 0, s->y_stage);
        kd_panel dy = kd_read(tile, chunk, KD_SOFTMAX_BACKWARD_DY, 0, s->dy_stage);
        kd_panel dx = kd_begin_write(tile, chunk, KD_SOFTMAX_BACKWARD_DX, blend, s->y_stage);
        for (int step = 0; step < chunk.steps; step++) {
            for (int lane = 0; lane < tile->width; lane += KD_GROUP_FLOATS) {
                kd_floats value[KD_GROUP], gradient[KD_GROUP], total[KD_GROUP];
                kd_load_group(value, y, step, lane);
                kd_load_group(gradient, dy, step, lane);
                kd_get_lanes(total, s->total + lane);
                KD_EACH_VECTOR (i)
                    value[i] = kd_softmax_gradient(log_form, value[i], gradient[i], total[i], alpha);
                kd_store_group(value, dx, step, lane);
            }
        }
        kd_end_write(tile, chunk, KD_SOFTMAX_BACKWARD_DX, blend, s->y_stage, dx);
    }
}

KD_CPU_ROW_KERNEL(kd_softmax_backward_rows, measure, merge, finish);
