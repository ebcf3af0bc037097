/* gather and scatter. */
#include "indexed/args.h"
#include "rows/cpu/stage.h"

static void run(const void *of_op, kd_patch patch, void *scratch) {
    const kd_indexed_work *work = of_op;
    float *stage = scratch;
    for (int64_t row = patch.first_row; row < patch.end_row; row++) {
        kd_stretch stretch = {&work->space, kd_dims_offsets(&work->space.rows, row), patch.first_col,
                              (int)patch.cols};
        if (kd_follow_index(work, kd_index_of(work, &stretch.row), &stretch.row)) {
            kd_run x = kd_run_of(&stretch, KD_LAYER_X);
            kd_gather(&x, stage);
        } else if (work->gathers) {
            KD_EACH_LANE_GROUP (at, stretch)
                kd_store_floats(stage + at, kd_floats_of(NAN));
        } else {
            continue;
        }
        kd_write_stretch(&stretch, stage, NULL);
    }
}

const kd_patch_kernel KD_ISA(kd_indexed_patches) = {run};
