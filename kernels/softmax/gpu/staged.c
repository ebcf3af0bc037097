/* softmax, on tiles in shared memory. Results take their logits' place there. */
#include "rows/gpu/split_rows.h"
#include "rows/gpu/whole_rows.h"
#include "softmax/gpu/steps.h"

KD_STAGED_CALL(kd_softmax_staged_call, kd_softmax_work);

/* z = scale * x, and -inf beyond the row. */
KD_INLINE void read_logits(const kd_softmax_work *work, const kd_row_tile *tile,
                           const kd_row_fragment *fragments, float *z) {
    kd_read_fragments(tile, fragments, work->scale < 0 ? __builtin_inff() : -__builtin_inff(), z);
    if (work->scale != 1)
        KD_EACH (i, tile->form.rows * tile->form.depth) {
            z[i] *= work->scale;
            kd_pin_value(z[i]);
        }
}

/* Turns the logits of a team's row into results. */
KD_INLINE void normalize_held(const kd_softmax_work *work, kd_team *team, float *z, int count) {
    float base = kd_finite_base(kd_team_max(team, kd_max_of(z, count)));
    make_terms(work, base, z, count);
    make_results(work, normalizer_for(work, total_of(work, team, z, count, NULL)), z, count);
}

KD_INLINE void softmax_of_whole_rows(const kd_softmax_staged_call *call, kd_staged_form form) {
    const kd_softmax_work *work = &call->work;
    kd_row_tile tile = kd_open_whole_rows(&work->space, &call->tiling, form);
    KD_SWEEP_TURNS(&tile, turn, {
        float z[KD_MAX_VALUES];
        read_logits(work, &tile, turn.fragment, z);
        /* NOLINTNEXTLINE(bugprone-branch-clone): specialises the inlined body, so that it tests this once */
        if (kd_softmax_keeps_logits(work))
            KD_EACH (row, form.rows)
                normalize_held(work, &turn.team, z + row * form.depth, form.depth);
        else
            KD_EACH (row, form.rows)
                normalize_held(work, &turn.team, z + row * form.depth, form.depth);
        kd_write_turn(&tile, &turn, z);
    })
    kd_store_tile(&tile);
}

KD_INLINE void accumulate_tile(const kd_softmax_work *work, const kd_split *split, kd_exp_sum *sum) {
    KD_EACH_CHUNK (&split->tile, kd_split_fragment(split), chunk) {
        float z[KD_MAX_VALUES];
        read_logits(work, &split->tile, &chunk, z);
        add_logits(work, sum, z, split->tile.form.depth);
    }
}

KD_INLINE void normalize_tile(const kd_softmax_work *work, const kd_split *split, float base, normalizer by) {
    KD_EACH_CHUNK (&split->tile, kd_split_fragment(split), chunk) {
        float z[KD_MAX_VALUES];
        read_logits(work, &split->tile, &chunk, z);
        make_terms(work, base, z, split->tile.form.depth);
        make_results(work, by, z, split->tile.form.depth);
        kd_write_fragments(&split->tile, &chunk, z);
    }
}

KD_INLINE kd_row_partial meet(const kd_softmax_work *work, kd_split *split, kd_exp_sum sum) {
    kd_row_partial found = {sum.base, sum.sum.total};
    KD_ROLLED
    for (int round = 0; round < kd_rounds_of(split->tile.tiling); round++) {
        sum = empty_sum(work);
        KD_SWEEP_OFFERS(split, round, found, part, merge(work, &sum, part.first, part.second));
        sum = across_team(work, &split->team, sum);
        found = (kd_row_partial){sum.base, sum.sum.total};
    }
    kd_leave_rounds(split->tile.tiling);
    return found;
}

/* Goes backwards, from the tile that is still in shared memory through those likeliest to be in the L2. */
KD_INLINE void normalize_part(const kd_softmax_work *work, kd_split *split, kd_row_partial found) {
    kd_row_tile *tile = &split->tile;
    normalizer by = normalizer_for(work, found.second);
    KD_ROLLED
    for (uint32_t done = 0; done < split->steps; done++) {
        kd_move_tile(split, split->steps - 1 - done);
        if (done || tile->tiling->partials_in) {
            kd_barrier();
            kd_load_tile(tile);
        }
        normalize_tile(work, split, found.first, by);
        kd_store_tile(tile);
    }
}

KD_INLINE void softmax_of_split_rows(const kd_softmax_staged_call *call, kd_staged_form form) {
    const kd_softmax_work *work = &call->work;
    const kd_tiling *tiling = &call->tiling;
    kd_split split = kd_open_split(&work->space, tiling, form);
    kd_exp_sum sum = empty_sum(work);
    if (tiling->partials_in) {
        KD_EACH_PART_IN (&split, index) {
            kd_row_partial part = kd_partial_in(&split, index);
            merge(work, &sum, part.first, part.second);
        }
    } else {
        KD_SWEEP_TILES(&split, accumulate_tile(work, &split, &sum))
    }
    kd_row_partial found = meet(work, &split, sum);
    if (tiling->partials_out)
        kd_store_partial_out(&split, found);
    else
        normalize_part(work, &split, kd_return_to_sharers(&split, found));
    kd_close_split(tiling);
}

#define DEFINE(name, depth, loops) \
    KD_STAGED_KERNELS(softmax_staged_##name, softmax_of_whole_rows, kd_softmax_staged_call, depth, loops)
KD_SOFTMAX_STAGED_DEPTHS(DEFINE)
KD_STAGED_KERNELS(softmax_split, softmax_of_split_rows, kd_softmax_staged_call, KD_SPLIT_DEPTH, true)
