/* reduce. Where a row has several parts, a second launch of the strided kernel merges what they left. */
#include "reduce/gpu/steps.h"
#include "rows/gpu/prefetch.h"

KD_INLINE void write_result(task of, const kd_row *row, kd_reduction all) {
    kd_offsets at = kd_row_start(row->space, row->index); /* anew, so that no register holds it until now */
    store_result(of, all, at.of[KD_REDUCE_Y], at.of[KD_REDUCE_INDICES]);
}

KD_INLINE void finish(task of, kd_row *row, kd_reduction own) {
    kd_reduction all = across_team(of, &row->team, own);
    if (!(row->plan->phases & KD_PHASE_WRITE))
        kd_store_partial(row, partial_of(all));
    else if (kd_row_leads(row))
        write_result(of, row, all);
}

/* The rows that one thread has: those that a vector crosses. */
KD_INLINE int rows_of(kd_chunk_form form) {
    return form.schedule == KD_COLUMNS ? KD_COLUMNS_VEC : 1;
}

KD_INLINE void add_chunk(task of, const kd_chunk *chunk, kd_reduction *own) {
    int rows = rows_of(chunk->form);
    uint32_t words[KD_MAX_VALUES];
    kd_load_chunk(chunk, KD_REDUCE_X, padding(of), words);
    KD_EACH (row, rows) {
        float values[KD_MAX_VALUES], of_row[KD_MAX_VALUES];
        kd_unpack(chunk, KD_REDUCE_X, words, values); /* for each row, which keeps only its own */
        KD_EACH (i, kd_values_of(chunk->form) / rows)
            of_row[i] = values[i * rows + row];
        kd_indices indices = {chunk->col, __builtin_ctz(chunk->form.width / rows), 1u << chunk->step_log2};
        add(of, &own[row], of_row, kd_values_of(chunk->form) / rows, indices);
    }
}

KD_INLINE void accumulate(task of, const kd_row *row, kd_reduction *own) {
    KD_EACH (i, rows_of(row->form))
        own[i] = kd_reduction_empty(of.family);
    if (row->form.schedule == KD_STRIDED && !(row->plan->phases & KD_PHASE_REDUCE))
        KD_SWEEP_PARTIALS(row, part, merge(of.family, own, part));
    else
        KD_SWEEP(row, chunk, {
            /* Late, so that the next kernel's prefetch fills the gap between the two. */
            if (chunk.progress + chunk.form.vecs >= row->vecs)
                kd_pdl_launch_dependents();
            add_chunk(of, &chunk, own);
        });
}

/* Splits the team into one for each row of the vector, and leaves the thread's state in own[0]. Memory idles
 * while rows finish, and this way they do it side by side. */
KD_INLINE void split_team(task of, kd_row *row, kd_reduction *own) {
    KD_SHARED struct { /* a plane for each field, since whole states would share banks */
        float level[KD_SWEEP_THREADS], total[KD_SWEEP_THREADS];
        int64_t tally[KD_SWEEP_THREADS];
    } given[KD_COLUMNS_VEC - 1];
    uint32_t mask = row->team.mask & row->team.mask / KD_COLUMNS_VEC;
    int shift = __builtin_ctz(row->team.mask ^ mask), kept = (int)(kd_thread() >> shift) % KD_COLUMNS_VEC;
    KD_EACH (i, KD_COLUMNS_VEC) {
        if (i == kept) {
            own[0] = own[i];
        } else {
            int slot = (i ^ kept) - 1;
            given[slot].level[kd_thread()] = own[i].level;
            given[slot].total[kd_thread()] = own[i].sum.total;
            given[slot].tally[kd_thread()] = own[i].tally;
        }
    }
    kd_barrier();
    KD_EACH (i, KD_COLUMNS_VEC - 1) {
        uint32_t from = kd_thread() ^ (i + 1) << shift;
        merge(of.family, own,
              (kd_row_partial){given[i].level[from], given[i].total[from], given[i].tally[from]});
    }
    row->team.mask = mask;
    row->index += kept;
}

KD_INLINE void reduce_rows(task of, kd_row *row) {
    kd_reduction own[KD_COLUMNS_VEC];
    accumulate(of, row, own);
    int turns = rows_of(row->form);
    if (turns > 1 && kd_team_size(&row->team) >= KD_COLUMNS_VEC) {
        split_team(of, row, own);
        turns = 1;
    }
    /* Moving the states down keeps this loop rolled without indexing registers. */
    KD_ROLLED
    for (int turn = 0; turn < turns; turn++, row->index++) {
        finish(of, row, own[0]);
        KD_EACH (i, rows_of(row->form) - 1)
            own[i] = own[i + 1];
    }
}

KD_INLINE void reduce(const kd_reduce_call *call, kd_chunk_form form) {
    const kd_reduce_work *work = &call->work;
    kd_row row = kd_row_find(&work->space, &call->plan, form);
    kd_prefetch_first_chunk(&row);
    kd_pdl_wait();
    enum kd_family family = kd_family_of(work->op);
    if (family == KD_SUMS) /* they have so little arithmetic that the others' branches would show */
        reduce_rows((task){work, KD_SUMS}, &row);
    else
        reduce_rows((task){work, family}, &row);
}

#define DEFINE(name, schedule, values, registers, summary) \
    KD_ROW_KERNELS(reduce, kd_reduce_call, name, schedule, values, registers)
KD_REDUCE_VARIANTS(DEFINE)
