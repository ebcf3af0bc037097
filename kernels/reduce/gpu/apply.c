/* reduce. Where a row has several parts, a second launch of the strided kernel merges what they left. */
#include "reduce/args.h"
#include "reduce/gpu/reduction.h"
#include "rows/gpu/prefetch.h"

/* The work and its op's family, which may be a constant. */
typedef struct task {
    const kd_reduce_work *work;
    enum kd_family family;
} task;

/* What stands in for elements beyond the row. A neutral element would take an index that skipped NaNs left
 * free, so there it is one more NaN. */
KD_INLINE float padding(task of) {
    if (of.family == KD_SUMS)
        return 0;
    return of.family == KD_EXTREMES && of.work->nan == KD_NAN_SKIP ? __builtin_nanf("")
                                                                   : kd_neutral(of.work->op);
}

KD_INLINE void skip_nans(task of, kd_reduction *own, float *values, int count) {
    float neutral = of.family == KD_SUMS ? 0 : kd_neutral(of.work->op);
    int32_t skipped = 0;
    KD_EACH (i, count) {
        skipped += __builtin_isnan(values[i]);
        values[i] = __builtin_isnan(values[i]) ? neutral : values[i];
    }
    own->tally += of.family == KD_SUMS ? skipped : 0;
}

/* Adds the values of a chunk that belong to one row, of which each vector has `width`. */
KD_INLINE void add(task of, const kd_chunk *chunk, int width, float *values, kd_reduction *own) {
    int count = chunk->form.vecs * width;
    if (of.family != KD_EXTREMES && __builtin_expect(of.work->nan == KD_NAN_SKIP, false))
        skip_nans(of, own, values, count);
    kd_exp_sum sum = {own->level, own->sum};
    switch (__builtin_expect(of.family, KD_EXTREMES)) {
    case KD_SUMS: kd_sums_add(of.work->op, own, values, count); break;
    case KD_SQUARES: kd_squares_add(own, values, count); break;
    case KD_LOGSUMEXP:
        kd_log_sum_add(&sum, values, count);
        *own = (kd_reduction){sum.base, sum.sum};
        break;
    case KD_PRODUCT: kd_product_add(own, values, count); break;
    default: kd_extremes_add(of.work, own, values, count, chunk->col, width, chunk->step_log2);
    }
}

KD_INLINE void merge(enum kd_family family, kd_reduction *own, kd_row_partial part) {
    kd_exp_sum sum = {own->level, own->sum};
    switch (__builtin_expect(family, KD_EXTREMES)) {
    case KD_SUMS:
    case KD_SQUARES:
        kd_unit_raise(family, own, part.first);
        kd_sum_add(&own->sum, part.second * kd_unit_factor(family, part.first, own->level));
        own->tally += part.tally;
        break;
    case KD_LOGSUMEXP:
        kd_log_sum_merge(&sum, part.first, part.second);
        *own = (kd_reduction){sum.base, sum.sum};
        break;
    case KD_PRODUCT:
        kd_product_add(own, &part.second, 1);
        own->tally += part.tally;
        break;
    default: kd_extremes_merge(own, part.first, part.tally);
    }
}

KD_INLINE kd_reduction across_team(task of, kd_team *team, kd_reduction own) {
    if (__builtin_expect(of.family == KD_EXTREMES, true))
        return kd_team_extreme(team, own, of.work->space.cols.count);
    if (of.family == KD_PRODUCT) {
        own = kd_team_scaled_product(team, own);
    } else if (__builtin_expect(of.family == KD_LOGSUMEXP, false)) {
        kd_exp_sum all = kd_team_log_sum(team, (kd_exp_sum){own.level, own.sum});
        own = (kd_reduction){all.base, all.sum};
    } else {
        float level = kd_team_max(team, own.level), factor = kd_unit_factor(of.family, own.level, level);
        own = (kd_reduction){level, {kd_team_sum(team, own.sum.total * factor)}, own.tally};
    }
    if (of.family == KD_PRODUCT || (of.family == KD_SUMS && of.work->nan == KD_NAN_SKIP))
        own.tally = kd_team_tally(team, own.tally);
    return own;
}

/* It includes alpha. */
KD_INLINE float result_of(task of, kd_reduction all) {
    int32_t op = of.work->op;
    float alpha = of.work->blend.alpha, total = all.sum.total;
    switch (__builtin_expect(of.family, KD_EXTREMES)) {
    case KD_SUMS:
        return (op == KD_REDUCE_MEAN ? total / (float)(of.work->space.cols.count - all.tally) : total) *
               alpha * all.level;
    case KD_SQUARES: return kd_squares_result(op, all, alpha);
    case KD_LOGSUMEXP: return kd_add_log1p(all.level, total) * alpha;
    case KD_PRODUCT: return kd_scale_result(total, all.tally, alpha);
    default: return (all.tally == KD_NOWHERE ? kd_neutral(op) : kd_key_of(op, all.level)) * alpha;
    }
}

KD_INLINE void write_result(task of, const kd_row *row, kd_reduction all) {
    kd_view y = row->space->operand[KD_REDUCE_Y], indices = row->space->operand[KD_REDUCE_INDICES];
    kd_offsets at = kd_row_start(row->space, row->index); /* anew, so that no register holds it until now */
    float result = result_of(of, all);
    if (of.work->blend.beta != 0)
        result = __builtin_fmaf(of.work->blend.beta, kd_load(y, at.of[KD_REDUCE_Y]), result);
    kd_store(y, at.of[KD_REDUCE_Y], result);
    if (indices.data)
        ((KD_GLOBAL int64_t *)indices.data)[at.of[KD_REDUCE_INDICES]] =
            all.tally == KD_NOWHERE ? -1 : all.tally;
}

KD_INLINE void finish(task of, kd_row *row, kd_reduction own) {
    kd_reduction all = across_team(of, &row->team, own);
    if (!(row->plan->phases & KD_PHASE_WRITE))
        kd_store_partial(row, (kd_row_partial){all.level, all.sum.total, all.tally});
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
        add(of, chunk, chunk->form.width / rows, of_row, &own[row]);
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
