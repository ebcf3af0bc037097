/* How the host cuts a row op into tiles that pass through shared memory (LDS). A tile arrives in aligned
 * vectors wherever its rows start and however short they are, and threads then take it apart.
 *
 *   slab      the cols x inner elements that have one position in a space's rows
 *   tile      whole slabs, or a rectangle of one
 *   run       a stretch of a tile that is contiguous in memory
 *   fragment  the elements of one row in a tile that are one thread's
 *
 * A run has the same offset from 16 bytes in shared memory as in x, so its vectors are copied as they are. */
#ifndef KD_ROWS_TILING_H
#define KD_ROWS_TILING_H

#include "rows/plan.h"

enum kd_staging {
    KD_STAGE_WHOLE,  /* a tile has whole rows, and a team lies within a wave */
    KD_STAGE_STREAM, /* a workgroup takes tile after tile along cols; parts meet in the workspace */
    KD_STAGE_CLUSTER /* likewise, but they meet in the shared memory of a cluster */
};

enum kd_run_kind { KD_ONE_RUN, KD_RUN_PER_SLAB, KD_RUN_PER_COL };

enum {
    KD_SHORT_VALUES = 16,           /* a chunk of fewer values has several rows, up to this many values */
    KD_SPLIT_DEPTH = 32,            /* the values of a chunk where rows are split */
    KD_STATIC_TILE_BYTES = 16 << 10 /* on AMD, where four workgroups then share a compute unit */
};

#define KD_ROWS_OF_CHUNK(depth) ((depth) < KD_SHORT_VALUES ? KD_SHORT_VALUES / (depth) : 1)

/* The grid has the parts along x, and the tiles along y and then z. */
typedef struct kd_tiling {
    /* The bytes beside a run may be read from x's start up to here. NULL if an output lies among them. */
    KD_GLOBAL const char *readable_end;
    /* [part][row]. A launch merges these in place of x's elements, or leaves these in place of results. */
    KD_GLOBAL const kd_row_partial *partials_in;
    KD_GLOBAL kd_row_partial *partials_out;
    int64_t span; /* the cols of a part */
    /* The tiles of a part, and the cols of its last one: for the other parts, and for the last. */
    uint32_t steps[2], end_cols[2];
    uint32_t last_part, parts_in, cluster;
    uint32_t threads, tiles, groups_y;
    uint32_t first_tiles; /* those that fill the device when the launch begins */

    uint32_t slabs, cols, width; /* of a tile; width is along inner */
    uint32_t tiles_across;       /* inner */
    uint32_t width_inverse;      /* ceil(2^31 / width) */

    /* The tile in shared memory, in bytes. */
    uint32_t run_kind;
    uint32_t run_pitch, run_pitch_inverse; /* ceil(2^32 / run_pitch), or 0 for one run */
    uint32_t slab_skip;                    /* from one slab to the next, less the tile's width */
    uint32_t col_pitch, sharers_pitch;
    uint32_t partials_at; /* behind the tile, one for each thread and then one for each row */

    uint32_t vec_log2;    /* a fragment is single elements, or where rows are aligned vectors of so many */
    uint32_t sharers;     /* the threads that have a fragment of one row */
    uint32_t team_log2;   /* of those that reduce a row in the end */
    uint32_t teams;       /* of a workgroup */
    uint32_t spread_log2; /* the teams of a wave are so many rows apart, which avoids bank conflicts */
} kd_tiling;

/* Declares the one parameter of an op's staged kernels. */
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a declared name and a type
#define KD_STAGED_CALL(name, work_type) \
    typedef struct name {               \
        kd_tiling tiling;               \
        work_type work;                 \
    } name
// NOLINTEND(bugprone-macro-parentheses)

#endif
