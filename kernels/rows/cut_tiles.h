/* Chooses the tiles of a kd_tiling, their layout in shared memory, and the threads' shares of them. */
#ifndef KD_ROWS_CUT_TILES_H
#define KD_ROWS_CUT_TILES_H

#include "rows/launch_staged.h"

/* A problem's sizes, and what its strides mean for a tile. */
typedef struct kd_slabs {
    int64_t slabs, cols, inner, element_bytes;
    bool aligned;
    bool packed;                   /* slabs follow each other in every operand */
    int64_t slab_bytes, col_bytes; /* x's strides */
} kd_slabs;

/* A launch. */
typedef struct kd_cut {
    kd_tiling tiling;
    int64_t tiles, parts, shared_bytes;
    int build; /* an index into the op's depths, where rows are whole */
} kd_cut;

static inline const kd_staged_variant *kd_staged_variant_of(const kd_request *request) {
    return request->kernel->variant;
}

static inline bool kd_writes_tiles(const kd_request *request) {
    return kd_staged_variant_of(request)->op->rows->passes == KD_PASSES_NORMALIZE;
}

/* Why a KD_STAGE_WHOLE kernel cannot hold these rows, or NULL. */
const char *kd_decline_whole_rows(const kd_request *request, const kd_slabs *x);

/* The parts depend on the sizes alone, so the keys tell the workspace. */
kd_cut kd_cut_tiles(const kd_request *request, const kd_slabs *x);

/* A launch that has no tiles, and a thread for each of a row's partials as far as there are any. */
kd_cut kd_cut_merge(const kd_slabs *x, int64_t parts);

#endif
