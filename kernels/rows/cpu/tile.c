#include "rows/cpu/tile.h"

enum { BLEND_FLOATS = 256 };

/* Whether one run of memory can go on from column to column, as the stage does. */
KD_INLINE bool columns_continue(const kd_tile *tile, int operand) {
    const kd_space *space = tile->space;
    return tile->fold_bits && (tile->outputs == 1 || space->dim[KD_COL].stride[operand] ==
                                                         space->inner.stride[operand] * tile->outputs);
}

/* The longest run of memory that starts at a column of the chunk. It covers *cols columns. */
KD_INLINE kd_run run_from(const kd_tile *tile, kd_chunk chunk, int operand, int col, int *cols) {
    const kd_space *space = tile->space;
    const kd_dim *fastest = &space->dim[KD_COL];
    int64_t index = chunk.first + col, across = space->inner.stride[operand],
            along = fastest->stride[operand];
    int64_t at = tile->origin.of[operand] + kd_col_offsets(space, index).of[operand];
    *cols = 1;
    if (columns_continue(tile, operand)) {
        int64_t left = fastest->size - (space->cols.rank > 1 ? index % fastest->size : index);
        *cols = left < chunk.cols - col ? (int)left : chunk.cols - col;
    }
    return kd_run_at(space->operand[operand], at, tile->outputs == 1 ? along : across, *cols * tile->outputs);
}

static void pad(const kd_tile *tile, kd_chunk chunk, float padding, float *stage) {
    int filled = tile->fold_bits ? chunk.cols * tile->outputs : tile->outputs;
    for (int step = 0; step < chunk.steps; step++)
        for (int lane = filled - filled % KD_LANES; lane < tile->width; lane += KD_LANES)
            kd_store_floats(stage + step * tile->width + lane, kd_floats_of(padding));
}

/* For a few outputs with gaps between their columns, where a run per column would be mostly overhead. */
static void gather_by_output(const kd_tile *tile, kd_chunk chunk, int operand, float *stage) {
    const kd_view view = tile->space->operand[operand];
    const int64_t along = tile->space->dim[KD_COL].stride[operand];
    const int pitch = kd_column_pitch(tile);
    for (int output = 0; output < tile->outputs; output++) {
        int64_t at = kd_output_at(tile, operand, output) + chunk.first * along;
        for (int col = 0; col < chunk.cols; col++)
            stage[col * pitch + output] = kd_load(view, at + col * along);
    }
}

void kd_stage_in(const kd_tile *tile, kd_chunk chunk, int operand, float padding, float *stage) {
    pad(tile, chunk, padding, stage);
    if (tile->outputs < KD_LANES && tile->space->cols.rank == 1 && !columns_continue(tile, operand)) {
        gather_by_output(tile, chunk, operand, stage);
        return;
    }
    for (int col = 0, cols; col < chunk.cols; col += cols) {
        kd_run run = run_from(tile, chunk, operand, col, &cols);
        kd_gather(&run, stage + col * kd_column_pitch(tile));
    }
}

static void add_old(const kd_run *run, float beta, float *values) {
    float old[BLEND_FLOATS];
    for (int done = 0; done < run->count; done += BLEND_FLOATS) {
        int count = run->count - done < BLEND_FLOATS ? run->count - done : BLEND_FLOATS, i = 0;
        kd_run part = kd_run_at(run->view, done * run->stride, run->stride, count);
        kd_gather(&part, old);
        for (float *at = values + done; i + KD_LANES <= count; i += KD_LANES)
            kd_store_floats(at + i, kd_fma(beta, kd_load_floats(old + i), kd_load_floats(at + i)));
        for (; i < count; i++)
            values[done + i] = fmaf(beta, old[i], values[done + i]);
    }
}

void kd_stage_out(const kd_tile *tile, kd_chunk chunk, int operand, kd_blend blend, float *stage) {
    if (blend.alpha != 1)
        for (int at = 0; at < chunk.steps * tile->width; at += KD_LANES)
            kd_store_floats(stage + at, kd_load_floats(stage + at) * blend.alpha);
    for (int col = 0, cols; col < chunk.cols; col += cols) {
        kd_run run = run_from(tile, chunk, operand, col, &cols);
        float *values = stage + col * kd_column_pitch(tile);
        if (blend.beta != 0)
            add_old(&run, blend.beta, values);
        kd_scatter(&run, values);
    }
}
