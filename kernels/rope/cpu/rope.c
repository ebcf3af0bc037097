/* rope. A token's heads are neighbouring rows, and share one table of rotations. */
#include "arch/cpu.h"
#include "rows/cpu/patch.h"

#include "rope/formula.h"

typedef struct state {
    double frequency[KD_PATCH_COLS];
    kd_rotation rotation[KD_PATCH_COLS];
} state;

static void run(const void *of_op, kd_patch patch, void *scratch) {
    const kd_rope_work *work = of_op;
    state *s = scratch;
    for (int64_t i = 0, pair = patch.first_col; i < patch.cols; i++, pair++)
        s->frequency[i] = pair < work->pair_count ? kd_rope_frequency(work, (int32_t)pair) : 0;

    int64_t tabled = INT64_MAX;
    for (int64_t index = patch.first_row; index < patch.end_row; index++) {
        kd_offsets row = kd_dims_offsets(&work->space.rows, index);
        double position = kd_rope_position(work, &row);
        for (int64_t i = 0; position != tabled && i < patch.cols; i++)
            s->rotation[i] = kd_rope_rotation(position * s->frequency[i], work->alpha);
        tabled = position;
        for (int64_t i = 0; i < patch.cols; i++)
            kd_rope_pair(work, &row, patch.first_col + i, s->rotation[i]);
    }
}

const kd_patch_kernel KD_ISA(kd_rope_patches) = {run};
