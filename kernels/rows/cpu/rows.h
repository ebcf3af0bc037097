/* How the host hands a row op or an elementwise op to a CPU kernel: tile by tile.
 *
 * A tile is some neighbouring outputs along `inner`, and a range of their columns. A kernel walks it in steps
 * of `width` floats, a whole number of groups of vectors. A step holds `fold` columns of every output: for a
 * plain row that is one group of columns, and for a wide `inner` one column. So one loop serves every
 * axis. */
#ifndef KD_ROWS_CPU_ROWS_H
#define KD_ROWS_CPU_ROWS_H

#include "rows/space.h"

enum {
    KD_TILE_MAX_WIDTH = 2048,
    KD_TILE_MAX_CHUNK = 8192,
    KD_TILE_MAX_GROUP = 64,  /* every instruction set's group, and so every fold, divides it */
    KD_TILE_KEPT = 160 << 10 /* floats that a kernel can keep between passes: a vocabulary's row */
};

typedef struct kd_tile {
    const kd_space *space;
    kd_offsets origin;  /* of the first output's column 0 */
    int64_t first, end; /* columns */
    int outputs;
    int fold_bits; /* where it is not 0, width is exactly outputs * fold */
    int width;
    int chunk_steps; /* taken at a time; they fit KD_TILE_MAX_CHUNK */
    bool stream;     /* the result is too large to be worth caching */
} kd_tile;

/* What a range of columns says about one output. Each op gives the fields their meaning. */
typedef struct kd_partial {
    double value;
    union {
        double other;
        int64_t index;
    };
} kd_partial;

/* `partials` has one entry per output. Results are the same whichever thread takes which tile. */
typedef struct kd_cpu_row_kernel {
    int group;           /* floats */
    void (*fence)(void); /* publishes streamed results to other threads */
    void (*measure)(const kd_tile *tile, const void *work, kd_partial *partials, void *scratch);
    void (*merge)(const void *work, kd_partial *earlier, const kd_partial *later, int count);
    /* Writes the tile's results. If the tile spans its rows, scratch is as `measure` left it. */
    void (*finish)(const kd_tile *tile, const void *work, const kd_partial *partials, void *scratch);
    /* Optional: does all of the tile, and of those that follow it along the rows' fastest dimension, `rows`
     * in all. It may decline, by the shape alone. */
    bool (*run_rows)(const kd_tile *tile, int64_t rows, const void *work, void *scratch);
} kd_cpu_row_kernel;

/* The scratch that a row kernel may use; the host keeps partials in the rest. */
enum { KD_ROW_SCRATCH_BYTES = 928 << 10 };

#endif
