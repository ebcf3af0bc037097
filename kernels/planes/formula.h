/* One group of gather_quant, for GPUs and CPUs. */
#ifndef KD_PLANES_FORMULA_H
#define KD_PLANES_FORMULA_H

#include "formats/blocks.h"
#include "planes/args.h"

KD_INLINE void kd_gather_group(const kd_gather_quant_work *work, const kd_offsets *row, uint32_t number) {
    const kd_space *space = &work->space;
    const int64_t index = kd_load_index(space->operand[KD_LAYER_OTHER], row->of[KD_LAYER_OTHER]);
    kd_group group = {.minimum = {__builtin_nanf(""), __builtin_nanf("")}};
    if ((uint64_t)index < (uint64_t)work->table_rows) {
        kd_planes from =
            kd_skip_blocks(work->planes, &work->layout, row->of[KD_LAYER_X] + index * work->row_blocks);
        group = kd_decode_group(KD_DECODER_any, work->format, &from, (kd_group_index){number, number % 8});
    }
    const int64_t stride = space->dim[KD_COL].stride[KD_LAYER_Y];
    KD_EACH (i, KD_GROUP_WEIGHTS)
        kd_store(space->operand[KD_LAYER_Y],
                 row->of[KD_LAYER_Y] + ((int64_t)number * KD_GROUP_WEIGHTS + i) * stride,
                 kd_weight_of(&group, i));
}

#endif
