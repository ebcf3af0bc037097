/* reduce, on tiles in shared memory. The results of a tile are neighbours in y. */
#include "reduce/gpu/steps.h"
#include "rows/gpu/split_rows.h"
#include "rows/gpu/whole_rows.h"

KD_STAGED_CALL(kd_reduce_staged_call, kd_reduce_work);

KD_INLINE void accumulate(task of, const kd_row_tile *tile, kd_row_fragment fragment, kd_reduction *own) {
    const kd_tiling *tiling = tile->tiling;
    KD_EACH_CHUNK (tile, fragment, chunk) {
        float values[KD_MAX_VALUES];
        kd_read_fragments(tile, &chunk, padding(of), values);
        kd_indices indices = {tile->col + chunk.col, tiling->vec_log2, tiling->sharers << tiling->vec_log2};
        add(of, own, values, tile->form.depth, indices);
    }
}

KD_INLINE void store_row(task of, const kd_row_tile *tile, uint32_t row, kd_reduction all) {
    store_result(of, all, kd_first_row(tile) + row, kd_first_row(tile) + row);
}

/* The results of a turn's rows, as a chunk of y. */
KD_INLINE kd_chunk results_of(const kd_row_tile *tile, const kd_turn *turn) {
    kd_chunk chunk = {
        {KD_STREAM, 1, tile->form.rows}, tile->space, .step_log2 = __builtin_ctz(tile->tiling->teams)};
    chunk.start.of[KD_REDUCE_Y] = kd_first_row(tile) + turn->row[0];
    KD_EACH (i, tile->form.rows)
        chunk.live += kd_turn_has(tile, turn, i);
    return chunk;
}

/* Each is one thread's, in one chunk. */
KD_INLINE void reduce_short_rows(task of, const kd_row_tile *tile, const kd_turn *turn) {
    float values[KD_MAX_VALUES], results[KD_MOST_ROWS];
    kd_read_fragments(tile, turn->fragment, padding(of), values);
    KD_EACH (i, tile->form.rows) {
        kd_reduction all = kd_reduction_empty(of.family);
        add(of, &all, values + i * tile->form.depth, tile->form.depth, (kd_indices){.step = 1});
        results[i] = result_of(of, all);
        if (kd_turn_has(tile, turn, i))
            store_index(of, all, kd_first_row(tile) + turn->row[i]);
    }
    kd_chunk chunk = results_of(tile, turn);
    kd_write_onto(&chunk, KD_REDUCE_Y, of.work->blend.beta, results);
}

KD_INLINE void reduce_row(task of, const kd_row_tile *tile, kd_turn *turn) {
    kd_reduction all = kd_reduction_empty(of.family);
    accumulate(of, tile, turn->fragment[0], &all);
    if (turn->team.mask)
        all = across_team(of, &turn->team, all);
    if (kd_turn_has(tile, turn, 0) && kd_team_member(&turn->team) == 0)
        store_row(of, tile, turn->row[0], all);
}

KD_INLINE void sweep_turns(task of, const kd_row_tile *tile) {
    KD_SWEEP_TURNS(tile, turn,
                   tile->form.loops ? reduce_row(of, tile, &turn) : reduce_short_rows(of, tile, &turn));
}

/* A row is so little work that each family has its own loop. */
KD_INLINE void reduce_whole_rows(const kd_reduce_staged_call *call, kd_staged_form form) {
    const kd_reduce_work *work = &call->work;
    kd_row_tile tile = kd_open_whole_rows(&work->space, &call->tiling, form);
    switch (kd_family_of(work->op)) {
    case KD_SUMS: sweep_turns((task){work, KD_SUMS}, &tile); break;
    case KD_SQUARES: sweep_turns((task){work, KD_SQUARES}, &tile); break;
    case KD_LOGSUMEXP: sweep_turns((task){work, KD_LOGSUMEXP}, &tile); break;
    case KD_PRODUCT: sweep_turns((task){work, KD_PRODUCT}, &tile); break;
    default: sweep_turns((task){work, KD_EXTREMES}, &tile);
    }
}

KD_INLINE kd_reduction meet(task of, kd_split *split, kd_reduction own) {
    KD_ROLLED
    for (int round = 0; round < kd_rounds_of(split->tile.tiling); round++) {
        kd_row_partial offer = partial_of(own);
        own = kd_reduction_empty(of.family);
        KD_SWEEP_OFFERS(split, round, offer, part, merge(of.family, &own, part));
        own = across_team(of, &split->team, own);
    }
    kd_leave_rounds(split->tile.tiling);
    return own;
}

KD_INLINE void reduce_split_rows(const kd_reduce_staged_call *call, kd_staged_form form) {
    const kd_tiling *tiling = &call->tiling;
    task of = {&call->work, kd_family_of(call->work.op)};
    kd_split split = kd_open_split(&call->work.space, tiling, form);
    kd_reduction own = kd_reduction_empty(of.family);
    if (tiling->partials_in) {
        KD_EACH_PART_IN (&split, part)
            merge(of.family, &own, kd_partial_in(&split, part));
    } else {
        KD_SWEEP_TILES(&split, accumulate(of, &split.tile, kd_split_fragment(&split), &own))
    }
    kd_reduction all = meet(of, &split, own);
    if (tiling->partials_out)
        kd_store_partial_out(&split, partial_of(all));
    else if (kd_split_leads(&split) && kd_group_x() == 0)
        store_row(of, &split.tile, split.team_row, all);
    kd_close_split(tiling);
}

#define DEFINE(name, depth, loops) \
    KD_STAGED_KERNELS(reduce_staged_##name, reduce_whole_rows, kd_reduce_staged_call, depth, loops)
KD_REDUCE_STAGED_DEPTHS(DEFINE)
KD_STAGED_KERNELS(reduce_split, reduce_split_rows, kd_reduce_staged_call, KD_SPLIT_DEPTH, true)
