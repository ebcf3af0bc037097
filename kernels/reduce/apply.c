/* reduce. Where a line has several parts, a second launch of the strided kernel merges what they left. */
#include "reduce/running.h"
#include "reduce/variants.h"

/* What stands in for elements beyond the line. A neutral element would take an index that skipped NaNs left
 * free, so there it is one more NaN. */
KD_INLINE float padding(const kd_reduce_work *work) {
    bool skipped = work->nan == KD_NAN_SKIP && kd_family_of(work->op) == KD_EXTREMES;
    return skipped ? __builtin_nanf("") : kd_neutral(work->op);
}

KD_INLINE void skip_nans(int32_t op, kd_running *own, float *values, int count) {
    int32_t skipped = 0;
    KD_EACH (i, count) {
        skipped += __builtin_isnan(values[i]);
        values[i] = __builtin_isnan(values[i]) ? kd_neutral(op) : values[i];
    }
    own->tally += op == KD_REDUCE_MEAN ? skipped : 0;
}

/* Adds the values of a chunk that belong to one line, of which each pack has `width`. */
KD_INLINE void add(const kd_reduce_work *work, const kd_chunk *chunk, int width, float *values,
                   kd_running *own) {
    int count = chunk->form.packs * width;
    enum kd_family family = kd_family_of(work->op);
    if (family == KD_EXTREMES) {
        kd_extremes_add(work, own, values, count, chunk->col, width, chunk->step_log2);
        return;
    }
    if (__builtin_expect(work->nan == KD_NAN_SKIP, false))
        skip_nans(work->op, own, values, count);
    if (family == KD_SUMS) {
        kd_sums_add(work->op, own, values, count);
    } else if (family == KD_LOGSUMEXP) {
        kd_exp_sum sum = {own->level, own->sum};
        kd_exp_sum_add(&sum, values, count);
        *own = (kd_running){sum.base, sum.sum};
    } else {
        kd_product_add(own, values, count);
    }
}

KD_INLINE void merge(int32_t op, kd_running *own, kd_partial part) {
    kd_exp_sum sum = {own->level, own->sum};
    switch (kd_family_of(op)) {
    case KD_SUMS:
        kd_sums_raise(op, own, part.first);
        kd_sum_add(&own->sum, part.second * kd_unit_factor(op, part.first, own->level));
        own->tally += part.tally;
        break;
    case KD_LOGSUMEXP:
        kd_exp_sum_merge(&sum, part.first, part.second);
        *own = (kd_running){sum.base, sum.sum};
        break;
    case KD_PRODUCT:
        kd_product_add(own, &part.second, 1);
        own->tally += part.tally;
        break;
    default: kd_extremes_merge(own, part.first, part.tally);
    }
}

KD_INLINE kd_running across_team(const kd_reduce_work *work, kd_team *team, kd_running own) {
    enum kd_family family = kd_family_of(work->op);
    if (family == KD_EXTREMES)
        return kd_team_extreme(team, own, work->space.cols.count);
    if (family == KD_PRODUCT) {
        own = kd_team_running_product(team, own);
    } else {
        float level = kd_team_max(team, own.level);
        float factor =
            family == KD_SUMS ? kd_unit_factor(work->op, own.level, level) : kd_exp(own.level - level);
        own = (kd_running){level, {kd_team_sum(team, own.sum.total * factor)}, own.tally};
    }
    if (family == KD_PRODUCT || (work->op == KD_REDUCE_MEAN && work->nan == KD_NAN_SKIP))
        own.tally = kd_team_tally(team, own.tally);
    return own;
}

KD_INLINE float result_of(const kd_reduce_work *work, kd_running all) {
    switch (kd_family_of(work->op)) {
    case KD_SUMS: return kd_sums_result(work->op, all, work->space.cols.count);
    case KD_LOGSUMEXP: return kd_logsumexp_result(all);
    case KD_PRODUCT: return kd_product_result(all);
    default: return all.tally == KD_NOWHERE ? kd_neutral(work->op) : kd_key_of(work->op, all.level);
    }
}

KD_INLINE void write_result(const kd_reduce_work *work, const kd_line *line, kd_running all) {
    kd_view y = work->space.operand[KD_REDUCE_Y], indices = work->space.operand[KD_REDUCE_INDICES];
    float result = result_of(work, all) * work->blend.alpha;
    if (work->blend.beta != 0)
        result = __builtin_fmaf(work->blend.beta, kd_load(y, line->start.of[KD_REDUCE_Y]), result);
    kd_store(y, line->start.of[KD_REDUCE_Y], result);
    if (indices.data)
        ((KD_GLOBAL int64_t *)indices.data)[line->start.of[KD_REDUCE_INDICES]] =
            all.tally == KD_NOWHERE ? -1 : all.tally;
}

KD_INLINE void conclude(const kd_reduce_work *work, kd_line *line, kd_running own) {
    kd_running all = across_team(work, &line->team, own);
    if (!(line->plan->phases & KD_WRITE))
        kd_leave_partial(line, (kd_partial){all.level, all.sum.total, all.tally});
    else if (kd_line_leads(line))
        write_result(work, line, all);
}

KD_INLINE void reduce_one_line(const kd_reduce_work *work, kd_line *line) {
    kd_running own = kd_running_empty(work->op);
    if (line->form.schedule == KD_STRIDED && !(line->plan->phases & KD_GATHER))
        KD_SWEEP_PARTIALS(line, part, merge(work->op, &own, part));
    else
        KD_SWEEP(line, chunk, {
            float values[KD_MAX_VALUES];
            kd_read(&chunk, KD_REDUCE_X, padding(work), values);
            add(work, &chunk, chunk.form.width, values, &own);
        });
    conclude(work, line, own);
}

KD_INLINE void add_columns(const kd_reduce_work *work, const kd_chunk *chunk, kd_running *own) {
    float values[KD_MAX_VALUES];
    kd_read(chunk, KD_REDUCE_X, padding(work), values);
    KD_EACH (column, KD_COLUMNS_PACK) {
        float column_values[KD_MAX_VALUES];
        KD_EACH (pack, chunk->form.packs)
            column_values[pack] = values[pack * KD_COLUMNS_PACK + column];
        add(work, chunk, 1, column_values, &own[column]);
    }
}

KD_INLINE void reduce_side_by_side(const kd_reduce_work *work, kd_line *line) {
    kd_running own[KD_COLUMNS_PACK];
    KD_EACH (column, KD_COLUMNS_PACK)
        own[column] = kd_running_empty(work->op);
    KD_SWEEP(line, chunk, add_columns(work, &chunk, own));

    /* Moving the states down keeps this loop rolled without indexing registers. */
    KD_ROLLED
    for (int turn = 0; turn < KD_COLUMNS_PACK; turn++) {
        conclude(work, line, own[0]);
        KD_EACH (column, KD_COLUMNS_PACK - 1)
            own[column] = own[column + 1];
        line->index++;
        line->start.of[KD_REDUCE_Y] += work->space.inner.stride[KD_REDUCE_Y];
        line->start.of[KD_REDUCE_INDICES] += work->space.inner.stride[KD_REDUCE_INDICES];
    }
}

KD_INLINE void reduce(const kd_reduce_call *call, kd_form form) {
    kd_line line = kd_line_open(&call->work.space, &call->plan, form);
    if (form.schedule == KD_COLUMNS)
        reduce_side_by_side(&call->work, &line);
    else
        reduce_one_line(&call->work, &line);
}

#define DEFINE(name, schedule, values, registers, summary) \
    KD_LINE_KERNELS(reduce, kd_reduce_call, name, schedule, values, registers)
KD_REDUCE_VARIANTS(DEFINE)
