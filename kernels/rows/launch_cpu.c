/* Cuts a row op into tiles, and runs them on the CPU device's threads. Where a measured row is cut depends on
 * the shape alone, so results do not depend on the number of threads. */
#include "rows/launch.h"

#include <string.h>

enum {
    SHORT_ROW = 16,           /* columns up to which neighbouring rows make better lanes */
    CHUNK_FLOATS = 2048,      /* a stage of this size stays in the first-level cache */
    REREAD_FLOATS = 32 << 10, /* of a tile that is read twice, so that the second-level cache holds it */
    TASK_ELEMENTS = 16384,    /* the least work worth waking a thread for */
    MAP_ELEMENTS = 2048,      /* likewise, where a row's segments take only one launch */
    TASKS_PER_THREAD = 8,     /* evens out threads that run at different speeds */
    MIN_SEGMENT_COLS = 1024,  /* keeps a segment's partials small beside its data */
    SPLIT_TASKS = 64,
    SPLIT_PARTIALS = 1 << 16,
    STREAM_BYTES = 16 << 20
};

typedef struct plan {
    const kd_cpu_row_kernel *kernel;
    kd_tile tile, last_tile; /* the shapes of the tiles along inner */
    int64_t tiles_per_row, tiles, tiles_per_task;
    int64_t segments, segment_cols;
    kd_partial *partials; /* of split rows, by segment, row and inner */
    bool measures;
    kd_row_work work;
} plan;

_Static_assert(KD_ROW_SCRATCH_BYTES + KD_TILE_MAX_WIDTH * sizeof(kd_partial) <= KD_CPU_SCRATCH_BYTES,
               "a tile's partials follow the kernel's scratch");

static kd_partial *partials_in(void *scratch) {
    return (kd_partial *)((char *)scratch + KD_ROW_SCRATCH_BYTES);
}

/* Returns the flat number of the tile's first output. */
static int64_t place_tile(const plan *p, int64_t index, kd_tile *tile) {
    const kd_space *space = &p->work.space;
    int64_t row = index / p->tiles_per_row, across = index % p->tiles_per_row;
    *tile = across == p->tiles_per_row - 1 ? p->last_tile : p->tile;
    tile->space = space;
    tile->origin = kd_row_offsets(space, row);
    for (int i = 0; i < KD_SPACE_OPERANDS; i++)
        tile->origin.of[i] += across * p->tile.outputs * space->inner.stride[i];
    return row * space->inner.size + across * p->tile.outputs;
}

/* For short rows, placing each tile afresh would be a good part of the work. */
static void run_rows(const plan *p, kd_tile *tile, int64_t rows, void *scratch) {
    if (p->kernel->run_rows && p->kernel->run_rows(tile, rows, &p->work, scratch))
        return;
    for (int64_t row = 0; row < rows; row++) {
        if (p->measures)
            p->kernel->measure(tile, &p->work, partials_in(scratch), scratch);
        p->kernel->finish(tile, &p->work, partials_in(scratch), scratch);
        for (int i = 0; i < KD_SPACE_OPERANDS; i++)
            tile->origin.of[i] += p->work.space.dim[KD_ROW].stride[i];
    }
}

static void run_whole_tiles(const void *args, int64_t task, void *scratch) {
    const plan *p = args;
    const int64_t fastest = p->work.space.dim[KD_ROW].size;
    const int64_t end = kd_min((task + 1) * p->tiles_per_task, p->tiles);
    for (int64_t index = task * p->tiles_per_task, rows; index < end; index += rows) {
        kd_tile tile;
        place_tile(p, index, &tile);
        rows = p->tiles_per_row == 1 ? kd_min(fastest - index % fastest, end - index) : 1;
        run_rows(p, &tile, rows, scratch);
    }
    if (p->tile.stream)
        p->kernel->fence();
}

static int64_t place_segment(const plan *p, int64_t task, kd_tile *tile) {
    int64_t output = place_tile(p, task % p->tiles, tile);
    tile->first = task / p->tiles * p->segment_cols;
    tile->end = kd_min(tile->first + p->segment_cols, tile->end);
    return output;
}

static kd_partial *partials_of(const plan *p, int64_t segment, int64_t output) {
    return p->partials + segment * p->work.space.rows.count * p->work.space.inner.size + output;
}

static void measure_segment(const void *args, int64_t task, void *scratch) {
    const plan *p = args;
    kd_tile tile;
    int64_t output = place_segment(p, task, &tile);
    p->kernel->measure(&tile, &p->work, partials_of(p, task / p->tiles, output), scratch);
}

static void finish_segment(const void *args, int64_t task, void *scratch) {
    const plan *p = args;
    kd_tile tile;
    int64_t output = place_segment(p, task, &tile);
    kd_partial *merged = partials_in(scratch);
    if (p->measures) {
        memcpy(merged, partials_of(p, 0, output), tile.outputs * sizeof *merged);
        for (int64_t segment = 1; segment < p->segments; segment++)
            p->kernel->merge(&p->work, merged, partials_of(p, segment, output), tile.outputs);
    }
    p->kernel->finish(&tile, &p->work, merged, scratch);
    if (tile.stream)
        p->kernel->fence();
}

/* Where a row fills too few lanes, the longest kept dimension provides them instead. */
static void widen_short_rows(kd_space *space) {
    kd_dim *longest = &space->dim[KD_ROW];
    for (int d = 1; d < space->rows.rank; d++)
        if (space->dim[KD_ROW - d].size > longest->size)
            longest = &space->dim[KD_ROW - d];
    if (space->cols.count * space->inner.size > SHORT_ROW || longest->size <= space->inner.size)
        return;
    kd_dim inner = space->inner;
    space->inner = *longest;
    space->rows.count = space->rows.count / longest->size * inner.size;
    *longest = inner;
}

/* The least fold that makes whole groups of `outputs`, if the rows are long enough for it; else 1. */
static int fold_bits_for(int64_t outputs, int64_t cols, int group) {
    int bits = 0;
    while ((outputs << bits) % group)
        bits++;
    return outputs == 1 || (outputs << bits <= KD_TILE_MAX_WIDTH && cols >= 4 << bits) ? bits : 0;
}

static kd_tile shape_tile(const plan *p, int64_t outputs, int fold_bits) {
    int width = (int)kd_ceil_div(outputs << fold_bits, p->kernel->group) * p->kernel->group;
    return (kd_tile){.end = p->work.space.cols.count,
                     .outputs = (int)outputs,
                     .fold_bits = fold_bits,
                     .width = width,
                     .chunk_steps = (fold_bits ? CHUNK_FLOATS : KD_TILE_MAX_CHUNK) / width};
}

static void cut_into_tiles(plan *p, int32_t tile_floats) {
    const int group = p->kernel->group;
    int64_t inner = p->work.space.inner.size, cols = p->work.space.cols.count, most = KD_TILE_MAX_WIDTH;
    if (tile_floats && cols)
        most = kd_min(most, kd_max(tile_floats / cols / group, 1) * group);
    int fold_bits = inner <= most ? fold_bits_for(inner, cols, group) : 0;
    int64_t outputs = fold_bits || inner < group ? inner : kd_min(most, inner - inner % group);
    p->tiles_per_row = kd_ceil_div(inner, outputs);
    p->tiles = p->tiles_per_row * p->work.space.rows.count;
    p->tile = shape_tile(p, outputs, fold_bits);
    p->last_tile = shape_tile(p, inner - (p->tiles_per_row - 1) * outputs, fold_bits);
}

static void cut_into_segments(plan *p, int64_t wanted_tasks) {
    int64_t cols = p->work.space.cols.count, segments = kd_ceil_div(wanted_tasks, p->tiles);
    if (p->measures)
        segments = kd_min(segments, SPLIT_PARTIALS / (p->work.space.rows.count * p->work.space.inner.size));
    int64_t least = kd_max(MIN_SEGMENT_COLS, (p->measures ? TASK_ELEMENTS : MAP_ELEMENTS) / p->tile.outputs);
    segments = kd_max(kd_min(segments, cols / least), 1);
    p->segment_cols =
        kd_max(kd_ceil_div(kd_ceil_div(cols, segments), KD_TILE_MAX_GROUP), 1) * KD_TILE_MAX_GROUP;
    p->segments = kd_ceil_div(cols, p->segment_cols);
}

/* Streaming stores spare reading the output first. */
static bool should_stream(const kd_space *space) {
    return space->inner.size == 1 &&
           space->rows.count * space->cols.count >= STREAM_BYTES / space->operand[1].element_bytes;
}

kd_status kd_launch_cpu_rows(const kd_job *job, const void *work) {
    const kd_row_op *op = kd_row_variant_of(&job->request)->op;
    const enum kd_passes passes = kd_row_shape_of(&job->request).passes;
    const bool fills_rows = passes != KD_PASSES_REDUCE;
    plan p; /* too large to clear on every call */
    p.kernel = kd_row_variant_of(&job->request)->cpu;
    p.measures = passes != KD_PASSES_MAP;
    p.partials = job->request.kernel->decline == kd_decline_split_rows ? job->workspace : NULL;
    memcpy(&p.work, work, op->work_bytes);
    if (!op->one_row_tiles)
        widen_short_rows(&p.work.space);
    cut_into_tiles(&p, op->passes == KD_PASSES_NORMALIZE ? REREAD_FLOATS : 0);
    p.tile.stream = p.last_tile.stream = fills_rows && should_stream(&p.work.space);

    int64_t wanted_tasks = TASKS_PER_THREAD * job->request.problem->key[KD_KEY_COMPUTE_UNITS];
    cut_into_segments(&p, !p.measures ? wanted_tasks : p.partials ? SPLIT_TASKS : 1);
    if (p.segments > 1) {
        if (p.measures)
            KD_TRY(kd_launch_tasks(job, measure_segment, p.tiles * p.segments, &p, sizeof p));
        return kd_launch_tasks(job, finish_segment, p.tiles * (fills_rows ? p.segments : 1), &p, sizeof p);
    }
    int64_t tile_elements = kd_max(p.work.space.cols.count, KD_TILE_MAX_GROUP) * p.tile.outputs;
    p.tiles_per_task = kd_max(kd_ceil_div(TASK_ELEMENTS, tile_elements), p.tiles / wanted_tasks);
    return kd_launch_tasks(job, run_whole_tiles, kd_ceil_div(p.tiles, p.tiles_per_task), &p, sizeof p);
}

const char *kd_decline_split_rows(const kd_request *request, uint64_t *workspace_bytes) {
    (void)request;
    *workspace_bytes = SPLIT_PARTIALS * sizeof(kd_partial);
    return NULL;
}
