/* Asks the L2 for operand 0 at the times when memory would otherwise be idle. On AMD this compiles to
 * nothing. */
#ifndef KD_ROWS_GPU_PREFETCH_H
#define KD_ROWS_GPU_PREFETCH_H

#include "arch/pipeline.h"
#include "rows/gpu/chunk.h"

/* The first workgroups ask for their first chunk, while the previous kernel drains. The launch after a
 * KD_GATHER lets the next one start at once: all that can still be running then is that first launch, which
 * writes only the workspace. */
KD_INLINE void kd_use_the_wait(const kd_line *line) {
    const kd_plan *plan = line->plan;
    if (!(plan->phases & KD_GATHER)) {
        kd_pdl_launch_dependents();
    } else if (KD_HAS_PDL && kd_group_of_lines(plan) < plan->first_groups &&
               kd_group_x() < plan->first_parts) {
        kd_form form = line->form;
        kd_chunk chunk = kd_only_chunk(line);
        kd_place place =
            kd_place_of(&chunk, 0, form.lead_bytes ? form.lead_bytes : line->space->operand[0].element_bytes);
        if (chunk.live >= form.packs)
            KD_EACH (pack, form.packs)
                kd_prefetch_l2(place.at + pack * place.step);
        else if (chunk.live > 0)
            kd_prefetch_l2(place.at);
    }
}

/* A workgroup that holds its line has no load in flight while it computes, so it keeps memory busy with its
 * share of a later line. */
KD_INLINE void kd_look_ahead(const kd_line *line) {
    int64_t ahead = line->plan->lines_ahead;
    if (!ahead || kd_team_member(&line->team) || !line->packs || line->index + ahead >= line->plan->lines)
        return;
    int bytes = line->form.lead_bytes;
    kd_chunk chunk = kd_only_chunk(line);
    KD_GLOBAL char *at =
        kd_place_of(&chunk, 0, bytes).at + ahead * line->space->rows.dim[0].stride[0] * bytes;
    kd_prefetch(at - (uintptr_t)at % KD_PACK_BYTES, (line->end - line->first) * bytes);
}

/* kd_line_open for a kernel that starts with operand 0. */
KD_INLINE kd_line kd_line_open_eagerly(const kd_space *space, const kd_plan *plan, kd_form form) {
    kd_line line = kd_line_find(space, plan, form);
    kd_use_the_wait(&line);
    kd_pdl_sync();
    if (kd_holds_line(form.schedule))
        kd_look_ahead(&line);
    return line;
}

#endif
