/* The kernels that take rows one by one: the generic one, and those that join splits through the workspace.
 */
#include "attention/gpu/join.h"

enum { BATCH = 4 };

KD_INLINE kd_kv_head own_kv_head(const kd_attention_grid_args *args) {
    uint32_t kv_heads = args->work.kv_heads;
    uint64_t head = args->first_head + kd_group_y();
    return kd_kv_head_at(&args->work, head / kv_heads, head % kv_heads);
}

KD_INLINE int32_t row_of_wave(const kd_attention_grid_args *args) {
    return args->first_row + (int32_t)kd_readfirstlane(kd_group_x() * KD_ROW_WAVES + kd_wave());
}

KD_INLINE kd_partials splits_of(const kd_attention_grid_args *args, kd_kv_head kv, int32_t row, int32_t first,
                                int32_t end) {
    return (kd_partials){.in_workspace = true,
                         .global = kd_partial_at(args, kv, row, first),
                         .count = end - first,
                         .dv = args->work.dv};
}

/* The next kernel may start and prefetch even while the splits run. */
KD_INLINE void wait_for_splits(void) {
    kd_pdl_launch_dependents();
    kd_pdl_wait();
}

KD_KERNEL(plain, KD_ROW_WAVES *KD_WAVE, 1, kd_attention_grid_args) {
    kd_kv_head kv = own_kv_head(args);
    int32_t row = row_of_wave(args);
    kd_pdl_sync();
    if (row < kd_packed_rows(&args->work))
        kd_attend_plainly(&args->work, kv, kd_query_at(&args->work, kv, row));
}

/* A wave for each row, whose splits are no more than KD_JOIN_WAVES. */
KD_KERNEL(join_few, KD_ROW_WAVES *KD_WAVE, 1, kd_attention_grid_args) {
    kd_kv_head kv = own_kv_head(args);
    int32_t row = row_of_wave(args);
    wait_for_splits();
    if (row < kd_packed_rows(&args->work))
        kd_finish_row(&args->work, kv, row, splits_of(args, kv, row, 0, args->splits), KD_JOIN_WAVES, NULL);
}

/* A workgroup for each row, whose waves share out the splits. */
KD_KERNEL(join_many, KD_JOIN_WAVES *KD_WAVE, 1, kd_attention_grid_args) {
    KD_SHARED float joined[KD_JOIN_WAVES * (KD_WIDEST_TILE + KD_PARTIAL_TAIL)];
    kd_kv_head kv = own_kv_head(args);
    int32_t row = args->first_row + (int32_t)kd_group_x(), dv = args->work.dv;
    uint32_t wave = kd_readfirstlane(kd_wave());
    kd_partials own = splits_of(args, kv, row, (int32_t)(args->splits * wave / KD_JOIN_WAVES),
                                (int32_t)(args->splits * (wave + 1) / KD_JOIN_WAVES));
    KD_LOCAL float *to = joined + wave * (dv + KD_PARTIAL_TAIL);
    wait_for_splits();
    KD_ROLLED
    for (int32_t column = (int32_t)kd_lane() * KD_LANE_COLUMNS; column < dv; column += KD_WAVE_COLUMNS) {
        kd_partial partial = kd_join(own, column, BATCH);
        *(KD_LOCAL kd_f32x4 *)(to + column) = partial.values;
        if (column == 0)
            *(KD_LOCAL kd_f32x4 *)(to + dv) = kd_partial_tail(partial.reference, partial.sum);
    }
    kd_barrier();
    if (wave == 0)
        kd_finish_row(&args->work, kv, row, (kd_partials){.local = joined, .count = KD_JOIN_WAVES, .dv = dv},
                      KD_JOIN_WAVES, NULL);
}
