#include "elementwise/formula.h"
#include "rows/cpu/stage.h"

typedef struct state {
    kd_patch_stage a, b;
} state;

static void run(const void *of_op, kd_patch patch, void *scratch) {
    const kd_elementwise_work *work = of_op;
    const bool has_b = work->space.operand[KD_LAYER_OTHER].data;
    const int32_t op = work->op;
    const float alpha = work->alpha;
    state *s = scratch;
    for (int64_t row = patch.first_row; row < patch.end_row; row++) {
        kd_stretch stretch = {&work->space, kd_dims_offsets(&work->space.rows, row), patch.first_col,
                              (int)patch.cols};
        kd_stage_run(kd_run_of(&stretch, KD_LAYER_X), 0, s->a);
        if (has_b)
            kd_stage_run(kd_run_of(&stretch, KD_LAYER_OTHER), 0, s->b);
        KD_EACH_LANE_GROUP (at, stretch) {
            kd_floats b = has_b ? kd_load_floats(s->b + at) : kd_floats_of(1);
            kd_store_floats(s->a + at, kd_elementwise_of(op, alpha, kd_load_floats(s->a + at), b));
        }
        kd_write_stretch(&stretch, s->a, work->q_scale);
    }
}

const kd_patch_kernel KD_ISA(kd_elementwise_patches) = {run};
