/* Asks the L2 for operand 0 at the times when memory would otherwise be idle. On AMD this compiles to
 * nothing. */
#ifndef KD_ROWS_GPU_PREFETCH_H
#define KD_ROWS_GPU_PREFETCH_H

#include "arch/pipeline.h"
#include "rows/gpu/chunk.h"

/* The first workgroups ask for their first chunk, while the previous kernel drains. The launch after a
 * KD_PHASE_REDUCE lets the next one start at once: all that can still be running then is that first launch,
 * which writes only the workspace. */
KD_INLINE void kd_prefetch_first_chunk(const kd_row *row) {
    const kd_plan *plan = row->plan;
    if (!(plan->phases & KD_PHASE_REDUCE)) {
        kd_pdl_launch_dependents();
    } else if (KD_HAS_PDL && kd_group_of_rows(plan) < plan->first_groups &&
               kd_group_x() < plan->first_parts) {
        kd_chunk_form form = row->form;
        kd_chunk chunk = kd_only_chunk(row);
        kd_chunk_address place = kd_address_in(
            &chunk, 0, form.lead_bytes ? form.lead_bytes : row->space->operand[0].element_bytes);
        if (chunk.live >= form.vecs)
            KD_EACH (vec, form.vecs)
                kd_prefetch_l2(place.at + vec * place.step);
        else if (chunk.live > 0)
            kd_prefetch_l2(place.at);
    }
}

/* A workgroup that holds its row has no load in flight while it computes, so it keeps memory busy with its
 * share of a later row. */
KD_INLINE void kd_prefetch_later_row(const kd_row *row) {
    int64_t ahead = row->plan->rows_ahead;
    if (!ahead || kd_team_member(&row->team) || !row->vecs || row->index + ahead >= row->plan->rows)
        return;
    int bytes = row->form.lead_bytes;
    kd_chunk chunk = kd_only_chunk(row);
    KD_GLOBAL char *at =
        kd_address_in(&chunk, 0, bytes).at + ahead * row->space->dim[KD_ROW].stride[0] * bytes;
    kd_prefetch(at - (uintptr_t)at % KD_VEC_BYTES, (row->end - row->first) * bytes);
}

/* kd_row_open for a kernel that starts with operand 0. */
KD_INLINE kd_row kd_row_open_prefetching(const kd_space *space, const kd_plan *plan, kd_chunk_form form) {
    kd_row row = kd_row_find(space, plan, form);
    kd_prefetch_first_chunk(&row);
    kd_pdl_sync();
    if (kd_holds_row(form.schedule))
        kd_prefetch_later_row(&row);
    return row;
}

#endif
