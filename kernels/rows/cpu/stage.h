/* Moves a stretch of a row of a layer op between memory and a stage of floats. */
#ifndef KD_ROWS_CPU_STAGE_H
#define KD_ROWS_CPU_STAGE_H

#include "quantize/cpu/one_block.h"
#include "rows/cpu/patch.h"

typedef float kd_patch_stage[KD_PATCH_COLS + KD_LANES];

typedef struct kd_stretch {
    const kd_space *space;
    kd_offsets row;
    int64_t first;
    int count; /* at most KD_PATCH_COLS */
} kd_stretch;

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares its argument
#define KD_EACH_LANE_GROUP(at, stretch) for (int at = 0; (at) < (stretch).count; (at) += KD_LANES)

KD_INLINE kd_run kd_run_of(const kd_stretch *stretch, int operand) {
    int64_t stride = stretch->space->cols.dim[0].stride[operand];
    return kd_run_at(stretch->space->operand[operand], stretch->row.of[operand] + stretch->first * stride,
                     stride, stretch->count);
}

/* The last vector is filled up with `padding`. */
KD_INLINE void kd_stage_run(kd_run run, float padding, float *stage) {
    kd_store_floats(stage + run.count / KD_LANES * KD_LANES, kd_floats_of(padding));
    kd_gather(&run, stage);
}

/* To y, and to q and q_scale if the op has them. */
KD_INLINE void kd_write_stretch(const kd_stretch *stretch, const float *stage, float *q_scale) {
    kd_run y = kd_run_of(stretch, KD_LAYER_Y);
    kd_scatter(&y, stage);
    int64_t at = stretch->row.of[KD_LAYER_Q] + stretch->first;
    for (int i = 0; q_scale && i < stretch->count; i += KD_CODE_BLOCK)
        q_scale[(at + i) / KD_CODE_BLOCK] = kd_quantize_block(
            (const char *)(stage + i), KD_F32, stretch->space->operand[KD_LAYER_Q].data + at + i);
}

#endif
