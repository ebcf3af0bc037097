/* The canonical form of a row op or an elementwise op: all its tensors seen as [rows, cols, inner].
 *
 *   cols   the reduced elements; for an elementwise op, the run that is innermost in memory
 *   inner  one kept dimension that lies closer in memory than any reduced one, or 1
 *   rows   all other kept elements
 *
 * Neighbouring dimensions are merged wherever every tensor allows it, so rows and cols are mostly one each.
 * No kernel sees rows = 0 or inner = 0, and only reduce and quantize see cols = 0. */
#ifndef KD_ROWS_SPACE_H
#define KD_ROWS_SPACE_H

#include "arch/view.h"
#include "keys.h"

enum {
    KD_SPACE_OPERANDS = 6,
    KD_SPACE_DIMS = KD_MAX_RANK + 1 /* blocks of 32 split one axis in two */
};

/* Follows an op's names for its operands. */
#define KD_LAST_OPERAND(name) \
    _Static_assert((int)(name) < KD_SPACE_OPERANDS, "a kd_space has no room for " #name)

typedef struct kd_dim {
    int64_t size;
    int64_t stride[KD_SPACE_OPERANDS]; /* in elements; 0 where an operand is broadcast, reduced or absent */
} kd_dim;

typedef struct kd_extent {
    int64_t count; /* the product of its dimensions' sizes */
    int64_t rank;  /* at least 1 */
} kd_extent;

/* Rows and cols share the host's axes, so one array holds both, each from its own end and fastest first:
 * dim[KD_COL + d] and dim[KD_ROW - d]. That keeps a kernel's arguments small. */
enum { KD_COL = 0, KD_ROW = KD_SPACE_DIMS };

typedef struct kd_space {
    kd_view operand[KD_SPACE_OPERANDS];
    kd_dim inner;
    kd_extent rows, cols;
    kd_dim dim[KD_SPACE_DIMS + 1];
} kd_space;

typedef struct kd_offsets {
    int64_t of[KD_SPACE_OPERANDS];
} kd_offsets;

/* One dimension costs no division. */
static inline __attribute__((always_inline)) kd_offsets kd_offsets_over(const kd_dim *dim, int step,
                                                                        int64_t rank, int64_t index) {
    kd_offsets offsets = {{0}};
    for (int d = 0; d < rank; d++, dim += step) {
        int64_t outer = d + 1 < rank ? (int64_t)((uint64_t)index / (uint64_t)dim->size) : 0;
        for (int i = 0; i < KD_SPACE_OPERANDS; i++)
            offsets.of[i] += (index - outer * dim->size) * dim->stride[i];
        index = outer;
    }
    return offsets;
}

/* Each operand's element offset at a flat index into rows, or into cols. */
static inline __attribute__((always_inline)) kd_offsets kd_row_offsets(const kd_space *space, int64_t index) {
    return kd_offsets_over(&space->dim[KD_ROW], -1, space->rows.rank, index);
}

static inline __attribute__((always_inline)) kd_offsets kd_col_offsets(const kd_space *space, int64_t index) {
    return kd_offsets_over(&space->dim[KD_COL], 1, space->cols.rank, index);
}

#endif
