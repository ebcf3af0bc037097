/* gather and scatter. A tile is a stretch of one row. */
#include "indexed/args.h"
#include "rows/cpu/tile.h"

static void finish(const kd_tile *tile, const void *any_work, const kd_partial *partials, void *scratch) {
    (void)partials;
    const kd_indexed_work *work = any_work;
    float *stage = scratch;
    kd_tile moved = *tile;
    const bool found = kd_follow_index(work, kd_index_of(work, &tile->origin), &moved.origin);
    if (!found && !work->gathers)
        return;
    KD_EACH_CHUNK (chunk, tile) {
        if (found)
            kd_stage_in(&moved, chunk, KD_LAYER_X, 0, stage);
        for (int col = 0; !found && col < chunk.cols; col++)
            stage[col] = NAN;
        kd_stage_out(&moved, chunk, KD_LAYER_Y, (kd_blend){1, 0}, stage);
    }
}

KD_CPU_ROW_KERNEL(kd_indexed_rows, NULL, NULL, finish);
