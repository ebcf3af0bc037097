/* The steps of reduce, each of which turns to its op's family. */
#ifndef KD_REDUCE_GPU_STEPS_H
#define KD_REDUCE_GPU_STEPS_H

#include "reduce/gpu/reduction.h"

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

KD_INLINE void add(task of, kd_reduction *own, float *values, int count, kd_indices indices) {
    if (of.family != KD_EXTREMES && __builtin_expect(of.work->nan == KD_NAN_SKIP, false))
        skip_nans(of, own, values, count);
    switch (__builtin_expect(of.family, KD_EXTREMES)) {
    case KD_SUMS: kd_sums_add(of.work->op, own, values, count); break;
    case KD_SQUARES: kd_squares_add(own, values, count); break;
    case KD_LOGSUMEXP: kd_logsumexp_add(own, values, count); break;
    case KD_PRODUCT: kd_product_add(own, values, count); break;
    default: kd_extremes_add(of.work, own, values, count, indices);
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

KD_INLINE kd_row_partial partial_of(kd_reduction own) {
    return (kd_row_partial){own.level, own.sum.total, own.tally};
}

KD_INLINE void store_index(task of, kd_reduction all, int64_t at) {
    KD_GLOBAL int64_t *indices = (KD_GLOBAL int64_t *)of.work->space.operand[KD_REDUCE_INDICES].data;
    if (of.family == KD_EXTREMES && indices)
        indices[at] = all.tally == KD_NOWHERE ? -1 : all.tally;
}

KD_INLINE void store_result(task of, kd_reduction all, int64_t y_at, int64_t index_at) {
    kd_view y = of.work->space.operand[KD_REDUCE_Y];
    float result = result_of(of, all);
    if (of.work->blend.beta != 0)
        result = __builtin_fmaf(of.work->blend.beta, kd_load(y, y_at), result);
    kd_store(y, y_at, result);
    store_index(of, all, index_at);
}

#endif
