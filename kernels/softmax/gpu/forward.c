/* softmax. With a finite base, IEEE arithmetic gives the special values by itself: +inf makes the sum
 * infinite, hence NaN there and 0 elsewhere, and a row of -inf makes it 0, hence NaN. */
#include "rows/gpu/cluster.h"
#include "rows/gpu/prefetch.h"
#include "rows/gpu/sum.h"
#include "softmax/variants.h"

/* z = scale * x + mask, and -inf beyond the row. Only a small chunk has room to load its mask along with
 * x. */
KD_INLINE void make_logits(const kd_softmax_work *work, const kd_chunk *chunk, const uint32_t *words,
                           float *z) {
    bool masked = work->space.operand[KD_SOFTMAX_MASK].data, has_room = kd_slices_of(chunk->form) == 1;
    uint32_t mask_words[KD_SLICE];
    float scale = work->scale;
    int count = kd_values_of(chunk->form);
    if (masked && has_room)
        kd_fetch(chunk, KD_SOFTMAX_MASK, 0, mask_words);
    kd_unpack(chunk, KD_SOFTMAX_X, words, z);
    KD_EACH_SLICE(chunk, slice, at, {
        if (masked) {
            float mask[KD_SLICE];
            if (!has_room)
                kd_fetch(&slice, KD_SOFTMAX_MASK, 0, mask_words);
            kd_unpack(&slice, KD_SOFTMAX_MASK, mask_words, mask);
            KD_EACH (i, kd_values_of(slice.form))
                z[at + i] = __builtin_fmaf(scale, z[at + i], mask[i]);
        }
        kd_pin_all(z + at, kd_values_of(slice.form));
    });
    if (!masked && scale != 1)
        KD_EACH (i, count)
            z[i] *= scale;
    if (chunk->live < chunk->form.packs)
        KD_EACH (i, count)
            z[i] = i / chunk->form.width < chunk->live ? z[i] : -__builtin_inff();
}

KD_INLINE void read_logits(const kd_softmax_work *work, const kd_chunk *chunk, float *z) {
    uint32_t words[KD_MAX_VALUES];
    kd_fetch(chunk, KD_SOFTMAX_X, 0, words);
    make_logits(work, chunk, words, z);
}

/* A result is term * factor + shift, where the term is exp(z - base), or for the log form z - base. */
typedef struct normalizer {
    float factor, shift;
} normalizer;

KD_INLINE normalizer normalizer_for(const kd_softmax_work *work, float total) {
    float alpha = work->blend.alpha;
    if (total == 0 && work->masked_rows == KD_MASKED_ROWS_ZERO)
        total = 1;
    if (work->algo == KD_SOFTMAX_LOG)
        return (normalizer){alpha, kd_log2(total) * (float)-KD_LN_2 * alpha};
    return (normalizer){kd_rcp(total) * alpha, -0.0f};
}

KD_INLINE void write_results(const kd_softmax_work *work, const kd_chunk *chunk, normalizer by,
                             float *terms) {
    KD_EACH (i, kd_values_of(chunk->form))
        terms[i] = __builtin_fmaf(terms[i], by.factor, by.shift);
    kd_write_onto(chunk, KD_SOFTMAX_Y, work->blend.beta, terms);
}

KD_INLINE void make_terms(const kd_softmax_work *work, const kd_chunk *chunk, float base, float *z) {
    KD_EACH_SLICE(chunk, slice, at, {
        int count = kd_values_of(slice.form);
        KD_EACH (i, count)
            z[at + i] -= base;
        if (work->algo != KD_SOFTMAX_LOG)
            KD_EACH (i, count)
                z[at + i] = kd_exp(z[at + i]);
        kd_pin_all(z + at, count);
    });
}

/* The sum of exp(z - base), from the terms. The log form starts over, so that the usual one has no branch. */
KD_INLINE float total_of(const kd_softmax_work *work, const kd_chunk *chunk, const float *terms) {
    float total = kd_sum_of(terms, kd_values_of(chunk->form));
    kd_pin(total);
    if (work->algo != KD_SOFTMAX_LOG)
        return total;
    float sums[KD_MAX_VALUES / KD_SLICE];
    KD_EACH_SLICE(chunk, slice, at, {
        float powers[KD_SLICE];
        KD_EACH (i, kd_values_of(slice.form))
            powers[i] = kd_exp(terms[at + i]);
        sums[at / KD_SLICE] = kd_sum_of(powers, kd_values_of(slice.form));
        kd_pin(sums[at / KD_SLICE]);
    });
    return kd_sum_of(sums, kd_slices_of(chunk->form));
}

#if KD_HAS_CLUSTERS
/* For terms that count from this wave's own base, so that the cluster meets only once. */
KD_INLINE normalizer normalizer_in_cluster(const kd_softmax_work *work, const kd_line *line, kd_team *wave,
                                           float base, float total) {
    KD_LOCAL const kd_f32x2 *pairs = kd_cluster_share(line, (kd_f32x2){base, total});
    kd_exp_sum all = kd_exp_sum_empty();
    KD_ROLLED
    for (uint32_t i = kd_lane(); i < kd_waves_of_cluster(line); i += KD_WAVE)
        kd_exp_sum_merge(&all, pairs[i].x, pairs[i].y);
    all = kd_team_exp_sum(wave, all);

    normalizer by = normalizer_for(work, all.sum.total);
    if (work->algo == KD_SOFTMAX_LOG)
        by.shift = __builtin_fmaf(base - all.base, by.factor, by.shift);
    else
        by.factor *= kd_exp(base - all.base);
    return by;
}
#endif

KD_INLINE void softmax_in_registers(const kd_softmax_work *work, kd_line *line) {
    kd_chunk chunk = kd_only_chunk(line), edge = kd_only_edge(line);
    int count = kd_values_of(chunk.form);
    float z[KD_MAX_VALUES], z_edge = -__builtin_inff();
    uint32_t words[KD_MAX_VALUES];
    kd_fetch(&chunk, KD_SOFTMAX_X, 0, words);
    kd_team team = line->team;
#if KD_HAS_CLUSTERS
    if (line->form.schedule == KD_CLUSTER) {
        kd_mailbox_open(line);
        team = kd_team_of(__builtin_ctz(KD_WAVE), 0);
    }
#endif
    if (edge.live)
        read_logits(work, &edge, &z_edge);
    make_logits(work, &chunk, words, z);

    float base = kd_finite_base(kd_team_max(&team, __builtin_fmaxf(kd_max_of(z, count), z_edge)));
    make_terms(work, &chunk, base, z);
    make_terms(work, &edge, base, &z_edge);
    float total = kd_team_sum(&team, total_of(work, &chunk, z) + total_of(work, &edge, &z_edge));
    normalizer by = normalizer_for(work, total);
#if KD_HAS_CLUSTERS
    if (line->form.schedule == KD_CLUSTER)
        by = normalizer_in_cluster(work, line, &team, base, total);
#endif

    write_results(work, &chunk, by, z);
    if (edge.live)
        write_results(work, &edge, by, &z_edge);
}

KD_INLINE kd_exp_sum gather(const kd_softmax_work *work, const kd_line *line) {
    kd_exp_sum sum = kd_exp_sum_empty();
    KD_SWEEP(line, chunk, {
        float z[KD_MAX_VALUES];
        read_logits(work, &chunk, z);
        kd_exp_sum_add(&sum, z, kd_values_of(chunk.form));
    });
    return sum;
}

KD_INLINE void normalize(const kd_softmax_work *work, const kd_line *line, kd_exp_sum sum) {
    normalizer by = normalizer_for(work, sum.sum.total);
    KD_SWEEP(line, chunk, {
        float z[KD_MAX_VALUES];
        read_logits(work, &chunk, z);
        make_terms(work, &chunk, sum.base, z);
        write_results(work, &chunk, by, z);
    });
}

KD_INLINE void softmax_in_two_passes(const kd_softmax_work *work, kd_line *line) {
    kd_exp_sum sum = kd_exp_sum_empty();
    if (line->plan->phases & KD_GATHER)
        sum = gather(work, line);
    else
        KD_SWEEP_PARTIALS(line, part, kd_exp_sum_merge(&sum, part.first, part.second));
    sum = kd_team_exp_sum(&line->team, sum);
    if (line->plan->phases & KD_WRITE)
        normalize(work, line, sum);
    else
        kd_leave_partial(line, (kd_partial){sum.base, sum.sum.total});
}

KD_INLINE void softmax(const kd_softmax_call *call, kd_form form) {
    kd_line line = kd_line_open_eagerly(&call->work.space, &call->plan, form);
    if (kd_holds_line(form.schedule))
        softmax_in_registers(&call->work, &line);
    else
        softmax_in_two_passes(&call->work, &line);
}

#define DEFINE(name, schedule, values, registers, summary) \
    KD_LINE_KERNELS(softmax, kd_softmax_call, name, schedule, values, registers)
KD_SOFTMAX_VARIANTS(DEFINE)
