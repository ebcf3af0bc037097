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
    KD_SPACE_OPERANDS = 4,
    KD_SPACE_DIMS = KD_MAX_RANK + 1 /* blocks of 32 split one axis in two */
};

typedef struct kd_dim {
    int64_t size;
    int64_t stride[KD_SPACE_OPERANDS]; /* in elements; 0 where an operand is broadcast, reduced or absent */
} kd_dim;

typedef struct kd_dims {
    int64_t count;             /* the product of the sizes */
    int64_t rank;              /* at least 1 */
    kd_dim dim[KD_SPACE_DIMS]; /* fastest first */
} kd_dims;

typedef struct kd_space {
    kd_view operand[KD_SPACE_OPERANDS];
    kd_dim inner;
    kd_dims rows, cols;
} kd_space;

typedef struct kd_offsets {
    int64_t of[KD_SPACE_OPERANDS];
} kd_offsets;

/* Each operand's element offset at a flat index into `dims`. One dimension costs no division. */
static inline __attribute__((always_inline)) kd_offsets kd_dims_offsets(const kd_dims *dims, int64_t index) {
    kd_offsets offsets = {{0}};
    for (int d = 0; d < dims->rank; d++) {
        int64_t size = dims->dim[d].size;
        int64_t outer = d + 1 < dims->rank ? (int64_t)((uint64_t)index / (uint64_t)size) : 0;
        for (int i = 0; i < KD_SPACE_OPERANDS; i++)
            offsets.of[i] += (index - outer * size) * dims->dim[d].stride[i];
        index = outer;
    }
    return offsets;
}

#endif
