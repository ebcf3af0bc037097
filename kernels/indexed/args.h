/* gather and scatter, as their kernels receive them. */
#ifndef KD_INDEXED_ARGS_H
#define KD_INDEXED_ARGS_H

#include "arch/convert.h"
#include "index_fault.h"
#include "rows/layer.h"
#include "rows/plan.h"

#include <stdbool.h>

/* The space has a row for each index, which is KD_LAYER_OTHER. The tensor that is indexed, the table, is at
 * its row 0 throughout. */
typedef struct kd_indexed_work {
    kd_space space;
    int64_t table_rows;
    int64_t x_step, y_step; /* per unit of the index: the table's row stride, and 0 for the other */
    int32_t gathers;
    kd_index_fault *fault; /* of a scatter on a GPU; its launcher sets it */
} kd_indexed_work;

KD_INLINE int64_t kd_index_of(const kd_indexed_work *work, const kd_offsets *row) {
    return kd_load_index(work->space.operand[KD_LAYER_OTHER], row->of[KD_LAYER_OTHER]);
}

/* Moves a row's offsets to where its index says. False, with nothing moved, if that is out of range. */
KD_INLINE bool kd_follow_index(const kd_indexed_work *work, int64_t index, kd_offsets *row) {
    if ((uint64_t)index >= (uint64_t)work->table_rows)
        return false;
    row->of[KD_LAYER_X] += index * work->x_step;
    row->of[KD_LAYER_Y] += index * work->y_step;
    return true;
}

/* The GPU kernels, in the columns that rows/plan.h explains. */
#define KD_INDEXED_VARIANTS(X) X(packed_8, KD_MAP, 8, 64, "takes 8 elements a thread, 16 bytes at a time")

KD_ROW_CALL(kd_indexed_call, kd_indexed_work);

#endif
