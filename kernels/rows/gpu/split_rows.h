/* KD_STAGE_STREAM and KD_STAGE_CLUSTER: a workgroup takes a part of some rows, tile after tile. */
#ifndef KD_ROWS_GPU_SPLIT_ROWS_H
#define KD_ROWS_GPU_SPLIT_ROWS_H

#include "rows/gpu/fragment.h"

/* A thread has two roles. As a sharer its neighbours have the neighbouring rows, so that a tile of any width
 * keeps all lanes busy. The sharers' findings then go to teams, whose members are neighbours. */
typedef struct kd_split {
    kd_row_tile tile;
    uint32_t steps; /* the tiles of this workgroup's part */
    uint32_t row, sharer;
    kd_team team;
    uint32_t team_row;
} kd_split;

KD_INLINE void kd_move_tile(kd_split *split, uint32_t step) {
    const kd_tiling *tiling = split->tile.tiling;
    bool last_part = kd_group_x() == tiling->last_part;
    split->tile.col = kd_group_x() * tiling->span + (int64_t)((uint64_t)step * tiling->cols);
    split->tile.cols =
        step + 1 == split->steps ? (last_part ? tiling->end_cols[1] : tiling->end_cols[0]) : tiling->cols;
}

/* Finds the thread's share, and then waits until it may touch memory. A launch that starts from partials lets
 * the next one start at once, as in rows/gpu/prefetch.h. */
KD_INLINE kd_split kd_open_split(const kd_space *space, const kd_tiling *tiling, kd_staged_form form) {
    kd_split split = {kd_find_tile(space, tiling, form)};
    split.steps = kd_group_x() == tiling->last_part ? tiling->steps[1] : tiling->steps[0];
    split.sharer = kd_multiply_high(2 * kd_thread(), tiling->width_inverse);
    split.row = split.sharer < tiling->sharers ? kd_thread() - split.sharer * tiling->width : tiling->width;
    split.team = kd_team_of(tiling->team_log2, 0);
    split.team_row = kd_thread() >> tiling->team_log2;
    kd_move_tile(&split, 0);
    if (tiling->partials_in)
        kd_pdl_launch_dependents();
    else
        kd_prefetch_first_tile(&split.tile);
    kd_pdl_wait();
    return split;
}

KD_INLINE kd_row_fragment kd_split_fragment(const kd_split *split) {
    return split->row < split->tile.width ? kd_fragment_of(&split->tile, split->row, split->sharer)
                                          : (kd_row_fragment){0};
}

/* Runs the statement on each tile of the part. The last stays in shared memory. The next kernel may start
 * then, so that its prefetch fills the gap between the two. */
#define KD_SWEEP_TILES(split, ...)                              \
    KD_ROLLED                                                   \
    for (uint32_t step_ = 0; step_ < (split)->steps; step_++) { \
        if (step_ + 1 == (split)->steps)                        \
            kd_pdl_launch_dependents();                         \
        if (step_)                                              \
            kd_barrier();                                       \
        kd_move_tile(split, step_);                             \
        kd_load_tile(&(split)->tile);                           \
        __VA_ARGS__;                                            \
    }

KD_INLINE bool kd_split_leads(const kd_split *split) {
    return split->team_row < split->tile.width && kd_team_member(&split->team) == 0;
}

KD_INLINE int64_t kd_partial_index(const kd_split *split, uint32_t part, uint32_t row) {
    const kd_space *space = split->tile.space;
    return part * (space->rows.count * space->inner.size) + kd_first_row(&split->tile) + row;
}

/* Loops with `part` as each of an earlier launch's that this sharer merges. */
#define KD_EACH_PART_IN(split, part)                                                    \
    KD_ROLLED                                                                           \
    for (uint32_t part = (split)->sharer;                                               \
         (split)->row < (split)->tile.width && (part) < (split)->tile.tiling->parts_in; \
         (part) += (split)->tile.tiling->sharers)

KD_INLINE kd_row_partial kd_partial_in(const kd_split *split, uint32_t part) {
    return split->tile.tiling->partials_in[kd_partial_index(split, part, split->row)];
}

KD_INLINE void kd_store_partial_out(const kd_split *split, kd_row_partial partial) {
    if (kd_split_leads(split))
        split->tile.tiling->partials_out[kd_partial_index(split, kd_group_x(), split->team_row)] = partial;
}

KD_INLINE KD_LOCAL kd_row_partial *kd_thread_partials(const kd_tiling *tiling) {
    return (KD_LOCAL kd_row_partial *)(kd_tile_memory() + tiling->partials_at);
}

/* A row's findings come together in rounds: first those of the workgroup's sharers, and then those of the
 * cluster's workgroups. In each, the team merges `count` offers. */
KD_INLINE int kd_rounds_of(const kd_tiling *tiling) {
    return KD_HAS_CLUSTERS && tiling->cluster > 1 ? 2 : 1;
}

/* Makes this thread's offer, and returns that count once all have made theirs. */
KD_INLINE uint32_t kd_offer(const kd_split *split, int round, kd_row_partial offer) {
    const kd_tiling *tiling = split->tile.tiling;
    bool exists = split->team_row < split->tile.width;
    if (!KD_HAS_CLUSTERS || round == 0) {
        kd_thread_partials(tiling)[kd_thread()] = offer;
        kd_barrier();
        return exists ? tiling->sharers : 0;
    }
#if KD_HAS_CLUSTERS
    if (kd_split_leads(split))
        kd_thread_partials(tiling)[tiling->threads + split->team_row] = offer;
    kd_cluster_sync();
#endif
    return exists ? tiling->cluster : 0;
}

KD_INLINE kd_row_partial kd_offered(const kd_split *split, int round, uint32_t index) {
    const kd_tiling *tiling = split->tile.tiling;
#if KD_HAS_CLUSTERS
    if (round > 0) {
        uint32_t own = kd_address_of(&kd_thread_partials(tiling)[tiling->threads + split->team_row]);
        return __builtin_bit_cast(kd_row_partial, kd_peer_load_16(kd_peer_address(own, index)));
    }
#endif
    (void)round;
    return kd_thread_partials(tiling)[index * tiling->width + split->team_row];
}

/* Runs the statement with `partial` as each of the round's offers that this member of the team merges. */
#define KD_SWEEP_OFFERS(split, round, offer, partial, ...)                      \
    do {                                                                        \
        uint32_t count_ = kd_offer(split, round, offer);                        \
        KD_ROLLED                                                               \
        for (uint32_t index_ = kd_team_member(&(split)->team); index_ < count_; \
             index_ += kd_team_size(&(split)->team)) {                          \
            kd_row_partial partial = kd_offered(split, round, index_);          \
            __VA_ARGS__;                                                        \
        }                                                                       \
    } while (0)

/* A workgroup's shared memory must outlast the others' reads: the first is for after the rounds, and the
 * second for the kernel's end. */
KD_INLINE void kd_leave_rounds(const kd_tiling *tiling) {
#if KD_HAS_CLUSTERS
    if (kd_rounds_of(tiling) > 1)
        kd_cluster_arrive();
#endif
    (void)tiling;
}

KD_INLINE void kd_close_split(const kd_tiling *tiling) {
#if KD_HAS_CLUSTERS
    if (kd_rounds_of(tiling) > 1)
        kd_cluster_wait();
#endif
    (void)tiling;
}

/* Hands what the team of this sharer's row found back to it. */
KD_INLINE kd_row_partial kd_return_to_sharers(const kd_split *split, kd_row_partial found) {
    KD_LOCAL kd_row_partial *partials = kd_thread_partials(split->tile.tiling);
    kd_barrier();
    if (kd_split_leads(split))
        partials[split->team_row] = found;
    kd_barrier();
    return partials[split->row];
}

#endif
