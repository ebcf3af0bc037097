#include "norm/args.h"
#include "norm/formula.h"
#include "rows/cpu/stage.h"

typedef struct state {
    kd_patch_stage x, other;
} state;

static kd_stretch stretch_at(const kd_norm_work *work, const kd_offsets *row, int64_t first) {
    int64_t left = work->space.cols.count - first;
    return (kd_stretch){&work->space, *row, first, left < KD_PATCH_COLS ? (int)left : KD_PATCH_COLS};
}

/* Of x, or of its squared distances from `center`. */
KD_INLINE float mean_of_row(const kd_norm_work *work, const kd_offsets *row, bool squared, float center,
                            state *s) {
    kd_doubles sums[2] = {{0}};
    for (int64_t first = 0; first < work->space.cols.count; first += KD_PATCH_COLS) {
        kd_stretch stretch = stretch_at(work, row, first);
        kd_stage_run(kd_run_of(&stretch, KD_LAYER_X), center, s->x);
        KD_EACH_LANE_GROUP (at, stretch) {
            kd_floats term = kd_load_floats(s->x + at) - center;
            if (squared)
                term *= term;
            sums[0] += kd_half_as_doubles(term, 0);
            sums[1] += kd_half_as_doubles(term, 1);
        }
    }
    return (float)(kd_total_of_doubles(sums[0] + sums[1]) / (double)work->space.cols.count);
}

static void normalize(const kd_norm_work *work, kd_stretch stretch, float mean, float factor, state *s) {
    if (stretch.count < work->space.cols.count) /* else it is still there */
        kd_stage_run(kd_run_of(&stretch, KD_LAYER_X), 0, s->x);
    KD_EACH_LANE_GROUP (at, stretch)
        kd_store_floats(s->x + at, (kd_load_floats(s->x + at) - mean) * factor);
    if (work->space.operand[KD_LAYER_OTHER].data) {
        kd_stage_run(kd_run_of(&stretch, KD_LAYER_OTHER), 0, s->other);
        KD_EACH_LANE_GROUP (at, stretch)
            kd_store_floats(s->x + at, kd_load_floats(s->x + at) * kd_load_floats(s->other + at));
    }
    if (work->bias.view.data) {
        int64_t stride = work->bias.stride;
        kd_stage_run(kd_run_at(work->bias.view, stretch.first * stride, stride, stretch.count), 0, s->other);
        KD_EACH_LANE_GROUP (at, stretch)
            kd_store_floats(s->x + at, kd_load_floats(s->x + at) + kd_load_floats(s->other + at));
    }
    kd_write_stretch(&stretch, s->x, work->q_scale);
}

static void run(const void *of_op, kd_patch patch, void *scratch) {
    const kd_norm_work *work = of_op;
    for (int64_t index = patch.first_row; index < patch.end_row; index++) {
        kd_offsets row = kd_dims_offsets(&work->space.rows, index);
        float mean = work->kind == KD_NORM_LAYER ? mean_of_row(work, &row, false, 0, scratch) : 0;
        float factor = kd_norm_factor(mean_of_row(work, &row, true, mean, scratch), work->eps);
        for (int64_t first = 0; first < patch.cols; first += KD_PATCH_COLS)
            normalize(work, stretch_at(work, &row, first), mean, factor, scratch);
    }
}

const kd_patch_kernel KD_ISA(kd_norm_patches) = {run};
