/* Walks a tile (see rows.h) chunk by chunk. A chunk that is dense in memory is used in place; any other goes
 * through a stage of floats. Either way a kernel sees a panel of whole steps. */
#ifndef KD_ROWS_CPU_TILE_H
#define KD_ROWS_CPU_TILE_H

#include "arch/cpu/vectors.h"
#include "rows/cpu/rows.h"

enum {
    KD_GROUP = 4, /* vectors in flight, to hide their latency */
    KD_GROUP_FLOATS = KD_GROUP * KD_LANES,
    KD_PREFETCH_BYTES = 4096,
    KD_STREAM_COLS = 2048
};

#define KD_EACH_VECTOR(i) KD_UNROLLED_FOR (i, KD_GROUP)

/* Takes kd_cpu_row_kernel's functions from `measure` on. */
#define KD_CPU_ROW_KERNEL(name, ...) \
    const kd_cpu_row_kernel KD_ISA(name) = {KD_GROUP_FLOATS, kd_stream_fence, __VA_ARGS__}

typedef float kd_stage[KD_TILE_MAX_CHUNK];

typedef struct kd_chunk {
    int64_t first;
    int cols, steps;
} kd_chunk;

/* Columns that do not fill a step come last, as a chunk of their own. */
KD_INLINE kd_chunk kd_chunk_at(const kd_tile *tile, int64_t first) {
    int64_t steps = (tile->end - first) >> tile->fold_bits;
    if (!steps)
        return (kd_chunk){first, (int)(tile->end - first), 1};
    if (steps > tile->chunk_steps)
        steps = tile->chunk_steps;
    return (kd_chunk){first, (int)steps << tile->fold_bits, (int)steps};
}

#define KD_EACH_CHUNK(chunk, tile)                                        \
    for (kd_chunk chunk = kd_chunk_at(tile, (tile)->first); (chunk).cols; \
         (chunk) = kd_chunk_at(tile, (chunk).first + (chunk).cols))

/* As much of a tile from column `first` on as `floats` can hold. */
KD_INLINE kd_tile kd_piece_at(const kd_tile *tile, int64_t first, int floats) {
    kd_tile piece = *tile;
    int64_t cols = (int64_t)(floats / tile->width) << tile->fold_bits;
    piece.first = first;
    piece.end = tile->end - first < cols ? tile->end : first + cols;
    return piece;
}

KD_INLINE bool kd_spans_rows(const kd_tile *tile) {
    return tile->end - tile->first == tile->space->cols.count;
}

/* Where an operand's element for one output lies, at column 0. */
KD_INLINE int64_t kd_output_at(const kd_tile *tile, int operand, int output) {
    return tile->origin.of[operand] + output * tile->space->inner.stride[operand];
}

/* The origin of the tile that is so many rows on, along the fastest dimension. */
KD_INLINE kd_offsets kd_row_after(const kd_tile *tile, int64_t rows) {
    kd_offsets origin = tile->origin;
    KD_EACH (i, KD_SPACE_OPERANDS)
        origin.of[i] += rows * tile->space->dim[KD_ROW].stride[i];
    return origin;
}

/* Floats from column to column in a stage. */
KD_INLINE int kd_column_pitch(const kd_tile *tile) {
    return tile->width >> tile->fold_bits;
}

typedef struct kd_panel {
    kd_view view;
    int64_t pitch; /* bytes from step to step */
    int64_t ahead; /* bytes to what is worth prefetching */
    bool stream;
} kd_panel;

KD_INLINE kd_panel kd_panel_of_floats(const kd_tile *tile, float *floats) {
    return (kd_panel){{(char *)floats, KD_F32, sizeof(float)}, tile->width * sizeof(float), 0, false};
}

KD_INLINE bool kd_is_dense(const kd_tile *tile, kd_chunk chunk, int operand) {
    const kd_space *space = tile->space;
    if (space->cols.rank > 1 || tile->outputs << tile->fold_bits != tile->width ||
        chunk.steps << tile->fold_bits != chunk.cols)
        return false;
    return (tile->outputs == 1 || space->inner.stride[operand] == 1) &&
           (!tile->fold_bits || space->dim[KD_COL].stride[operand] == tile->outputs);
}

KD_INLINE kd_panel kd_panel_in_place(const kd_tile *tile, kd_chunk chunk, int operand) {
    kd_view view = tile->space->operand[operand];
    int64_t stride = tile->space->dim[KD_COL].stride[operand];
    int64_t pitch = stride * view.element_bytes << tile->fold_bits;
    view.data += (tile->origin.of[operand] + chunk.first * stride) * view.element_bytes;
    return (kd_panel){view, pitch, tile->fold_bits ? KD_PREFETCH_BYTES : chunk.steps * pitch, false};
}

#define kd_stage_in KD_ISA(kd_stage_in)
#define kd_stage_out KD_ISA(kd_stage_out)

/* Lanes that hold no element get `padding`. */
void kd_stage_in(const kd_tile *tile, kd_chunk chunk, int operand, float padding, float *stage);

/* Blends and stores; it spoils the stage. */
void kd_stage_out(const kd_tile *tile, kd_chunk chunk, int operand, kd_blend blend, float *stage);

KD_INLINE kd_panel kd_read(const kd_tile *tile, kd_chunk chunk, int operand, float padding, float *stage) {
    if (kd_is_dense(tile, chunk, operand))
        return kd_panel_in_place(tile, chunk, operand);
    kd_stage_in(tile, chunk, operand, padding, stage);
    return kd_panel_of_floats(tile, stage);
}

/* Streaming stores stall where short runs of them alternate with other work. */
KD_INLINE bool kd_streams_chunks(const kd_tile *tile) {
    return tile->stream && tile->space->cols.count >= KD_STREAM_COLS;
}

/* Where to put a chunk's results. kd_end_write must follow. */
KD_INLINE kd_panel kd_begin_write(const kd_tile *tile, kd_chunk chunk, int operand, kd_blend blend,
                                  float *stage) {
    if (blend.alpha != 1 || blend.beta != 0 || !kd_is_dense(tile, chunk, operand))
        return kd_panel_of_floats(tile, stage);
    kd_panel panel = kd_panel_in_place(tile, chunk, operand);
    panel.stream = kd_streams_chunks(tile) && ((uintptr_t)panel.view.data | panel.pitch) % KD_CACHE_LINE == 0;
    return panel;
}

KD_INLINE void kd_end_write(const kd_tile *tile, kd_chunk chunk, int operand, kd_blend blend, float *stage,
                            kd_panel panel) {
    if (panel.view.data == (char *)stage)
        kd_stage_out(tile, chunk, operand, blend, stage);
}

KD_INLINE char *kd_group_at(kd_panel panel, int step, int lane) {
    return panel.view.data + step * panel.pitch + lane * panel.view.element_bytes;
}

KD_INLINE void kd_prefetch_group(const char *group, int64_t ahead) {
    KD_UNROLL
    for (int line = 0; line < KD_GROUP * KD_VECTOR_BYTES; line += KD_CACHE_LINE)
        kd_prefetch(group, ahead + line);
}

KD_INLINE void kd_load_group(kd_floats group[KD_GROUP], kd_panel panel, int step, int lane) {
    const char *from = kd_group_at(panel, step, lane);
    kd_prefetch_group(from, panel.ahead);
    kd_load_vectors(group, KD_GROUP, from, panel.view.dtype);
}

KD_INLINE void kd_store_group(const kd_floats group[KD_GROUP], kd_panel panel, int step, int lane) {
    kd_store_vectors(group, KD_GROUP, kd_group_at(panel, step, lane), panel.view.dtype, panel.stream);
}

#endif
