/* gather and scatter. The packed kernels need layout=aligned, so that no index moves a row's edges. */
#include "indexed/args.h"
#include "rows/gpu/chunk.h"

KD_INLINE void move_chunk(const kd_chunk *chunk, bool found) {
    float values[KD_MAX_VALUES];
    KD_EACH (i, kd_values_of(chunk->form))
        values[i] = __builtin_nanf("");
    if (found)
        kd_read(chunk, KD_LAYER_X, 0, values);
    kd_write(chunk, KD_LAYER_Y, values);
}

KD_INLINE void report_index(const kd_indexed_work *work, int64_t index) {
    typedef int64_t i64x2 __attribute__((ext_vector_type(2)));
    *(KD_GLOBAL i64x2 *)work->fault = (i64x2){index, work->table_rows + 1};
}

KD_INLINE void move(const kd_indexed_call *call, kd_chunk_form form) {
    kd_row row = kd_row_open(&call->work.space, &call->plan, form);
    if (!row.exists)
        return;
    int64_t index = kd_index_of(&call->work, &row.start);
    bool found = kd_follow_index(&call->work, index, &row.start);
    if (!found && !call->work.gathers) {
        report_index(&call->work, index);
        return;
    }
    KD_SWEEP(&row, chunk, move_chunk(&chunk, found));
}

#define DEFINE(name, schedule, values, registers, summary) \
    KD_ROW_KERNELS(move, kd_indexed_call, name, schedule, values, registers)
KD_INDEXED_VARIANTS(DEFINE)
KD_ROW_KERNELS(move, kd_indexed_call, strided, KD_STRIDED, 2, 64)
