/* The steps of softmax from logits z to results. With a finite base, IEEE arithmetic gives the special values
 * by itself: +inf makes the sum infinite, hence NaN there and 0 elsewhere, and a row of -inf makes it 0,
 * hence NaN. */
#ifndef KD_SOFTMAX_GPU_STEPS_H
#define KD_SOFTMAX_GPU_STEPS_H

#include "rows/gpu/exp_sum.h"
#include "softmax/args.h"
#include "softmax/formula.h"

KD_INLINE kd_exp_sum empty_sum(const kd_softmax_work *work) {
    return kd_softmax_keeps_logits(work) ? kd_log_sum_empty() : kd_exp_sum_empty();
}

KD_INLINE void add_logits(const kd_softmax_work *work, kd_exp_sum *sum, const float *z, int count) {
    if (kd_softmax_keeps_logits(work))
        kd_log_sum_add(sum, z, count);
    else
        kd_exp_sum_add(sum, z, count);
}

KD_INLINE void merge(const kd_softmax_work *work, kd_exp_sum *sum, float base, float total) {
    if (kd_softmax_keeps_logits(work))
        kd_log_sum_merge(sum, base, total);
    else
        kd_exp_sum_merge(sum, base, total);
}

KD_INLINE kd_exp_sum across_team(const kd_softmax_work *work, kd_team *team, kd_exp_sum own) {
    return kd_softmax_keeps_logits(work) ? kd_team_log_sum(team, own) : kd_team_exp_sum(team, own);
}

/* A result is term * factor + shift, where the term is exp(z - base). Where logits are kept the term is z -
 * base, and an amplified result is exp(term + shift) * factor. */
typedef struct normalizer {
    float factor, shift;
} normalizer;

/* Where logits are kept, the total is a log sum's: it lacks 1. */
KD_INLINE normalizer normalizer_for(const kd_softmax_work *work, float total) {
    float alpha = work->blend.alpha;
    bool zeroes = work->masked_rows == KD_MASKED_ROWS_ZERO;
    if (__builtin_expect(work->algo == KD_SOFTMAX_LOG, false))
        return (normalizer){alpha, kd_add_log1p(0, zeroes && total == -1 ? 0 : total) * -alpha};
    if (kd_softmax_amplifies(work))
        total += 1;
    return (normalizer){kd_rcp(zeroes && total == 0 ? 1 : total) * alpha, -0.0f};
}

KD_INLINE int slice_of(int count) {
    return count < KD_SLICE ? count : KD_SLICE;
}

KD_INLINE void make_terms(const kd_softmax_work *work, float base, float *z, int count) {
    int per_slice = slice_of(count);
    KD_EACH (index, count / per_slice) {
        float *slice = z + index * per_slice;
        KD_EACH (i, per_slice)
            slice[i] -= base;
        if (!kd_softmax_keeps_logits(work))
            KD_EACH (i, per_slice)
                slice[i] = kd_exp(slice[i]);
        kd_pin_all(slice, per_slice);
    }
}

/* The team's sum of exp(z - base), from the terms and an optional one more. Kept logits start over, so that
 * the usual form has no branch. */
KD_INLINE float total_of(const kd_softmax_work *work, kd_team *team, const float *terms, int count,
                         const float *edge_term) {
    float total = kd_sum_of(terms, count) + (edge_term ? *edge_term : -0.0f), maxima = 0;
    kd_pin_value(total);
    if (!kd_softmax_keeps_logits(work))
        return kd_team_sum(team, total);
    total = edge_term ? kd_sum_below_max(edge_term, 1, &maxima) : -0.0f;
    KD_EACH (index, count / slice_of(count)) {
        total += kd_sum_below_max(terms + index * slice_of(count), slice_of(count), &maxima);
        kd_pin_value(total);
        kd_pin_value(maxima);
    }
    maxima = kd_team_sum(team, maxima);
    return maxima - 1 + kd_team_sum(team, total);
}

KD_INLINE void make_results(const kd_softmax_work *work, normalizer by, float *terms, int count) {
    if (__builtin_expect(kd_softmax_amplifies(work), false)) {
        KD_EACH (i, count) {
            terms[i] = kd_product(kd_exp_scaled(terms[i] + by.shift), by.factor, 1);
            kd_pin_value(terms[i]);
        }
        by = (normalizer){1, -0.0f};
    }
    KD_EACH (i, count)
        terms[i] = __builtin_fmaf(terms[i], by.factor, by.shift);
}

#endif
