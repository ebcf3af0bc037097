/* softmax, on rows that come straight from memory to registers. */
#include "rows/gpu/cluster.h"
#include "rows/gpu/prefetch.h"
#include "softmax/gpu/steps.h"

/* Whether a call has slopes or sinks. The kernels that hold their row decline those. */
KD_INLINE bool has_per_row(const kd_softmax_work *work, kd_chunk_form form, int operand) {
    return !kd_holds_row(form.schedule) && __builtin_expect(work->space.operand[operand].data != NULL, false);
}

KD_INLINE float per_row(const kd_softmax_work *work, const kd_offsets *row, int operand) {
    return kd_load(work->space.operand[operand], row->of[operand]);
}

KD_INLINE void apply_slope(const kd_softmax_work *work, const kd_chunk *slice, float *mask) {
    float slope = per_row(work, &slice->start, KD_SOFTMAX_SLOPES);
    KD_EACH (i, kd_values_of(slice->form))
        mask[i] *= slope;
}

/* z = scale * x + slope * mask, and -inf beyond the row. Only a small chunk has room to load its mask along
 * with x. */
KD_INLINE void make_logits(const kd_softmax_work *work, const kd_chunk *chunk, const uint32_t *words,
                           float *z) {
    bool masked = work->space.operand[KD_SOFTMAX_MASK].data, has_room = kd_slices_of(chunk->form) == 1;
    uint32_t mask_words[KD_SLICE];
    float scale = work->scale;
    int count = kd_values_of(chunk->form);
    if (masked && has_room)
        kd_load_chunk(chunk, KD_SOFTMAX_MASK, 0, mask_words);
    kd_unpack(chunk, KD_SOFTMAX_X, words, z);
    KD_EACH_SLICE(chunk, slice, at, {
        if (masked) {
            float mask[KD_SLICE];
            if (!has_room)
                kd_load_chunk(&slice, KD_SOFTMAX_MASK, 0, mask_words);
            kd_unpack(&slice, KD_SOFTMAX_MASK, mask_words, mask);
            if (has_per_row(work, slice.form, KD_SOFTMAX_SLOPES))
                apply_slope(work, &slice, mask);
            KD_EACH (i, kd_values_of(slice.form))
                // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): no slice has a count of 0
                z[at + i] = __builtin_fmaf(scale, z[at + i], mask[i]);
        }
        kd_pin_all(z + at, kd_values_of(slice.form));
    });
    if (!masked && scale != 1)
        KD_EACH (i, count)
            z[i] *= scale;
    if (chunk->live < chunk->form.vecs)
        KD_EACH (i, count)
            z[i] = i / chunk->form.width < chunk->live ? z[i] : -__builtin_inff();
}

KD_INLINE void read_logits(const kd_softmax_work *work, const kd_chunk *chunk, float *z) {
    uint32_t words[KD_MAX_VALUES];
    kd_load_chunk(chunk, KD_SOFTMAX_X, 0, words);
    make_logits(work, chunk, words, z);
}

KD_INLINE void write_results(const kd_softmax_work *work, const kd_chunk *chunk, normalizer by,
                             float *terms) {
    make_results(work, by, terms, kd_values_of(chunk->form));
    kd_write_onto(chunk, KD_SOFTMAX_Y, work->blend.beta, terms);
}

#if KD_HAS_CLUSTERS
/* For terms that count from this wave's own base, so that the cluster meets only once. */
KD_INLINE normalizer normalizer_in_cluster(const kd_softmax_work *work, const kd_row *row, kd_team *wave,
                                           float base, float total) {
    KD_LOCAL const kd_f32x2 *pairs = kd_cluster_share(row, (kd_f32x2){base, total});
    kd_exp_sum all = empty_sum(work);
    KD_ROLLED
    for (uint32_t i = kd_lane(); i < kd_waves_of_cluster(row); i += KD_WAVE)
        merge(work, &all, pairs[i].x, pairs[i].y);
    all = across_team(work, wave, all);

    normalizer by = normalizer_for(work, all.sum.total);
    if (work->algo == KD_SOFTMAX_LOG)
        by.shift = __builtin_fmaf(base - all.base, by.factor, by.shift);
    else if (kd_softmax_amplifies(work))
        by.shift = __builtin_fmaxf(base - all.base, -KD_LARGEST);
    else
        by.factor *= kd_exp(base - all.base);
    return by;
}
#endif

KD_INLINE void softmax_in_registers(const kd_softmax_work *work, kd_row *row) {
    kd_chunk chunk = kd_only_chunk(row), edge = kd_only_edge(row);
    int count = kd_values_of(chunk.form);
    float z[KD_MAX_VALUES], z_edge = -__builtin_inff();
    uint32_t words[KD_MAX_VALUES];
    kd_load_chunk(&chunk, KD_SOFTMAX_X, 0, words);
    kd_team team = row->team;
#if KD_HAS_CLUSTERS
    if (row->form.schedule == KD_CLUSTER) {
        kd_mailbox_open(row);
        team = kd_team_of(__builtin_ctz(KD_WAVE), 0);
    }
#endif
    if (edge.live)
        read_logits(work, &edge, &z_edge);
    make_logits(work, &chunk, words, z);

    float base = kd_finite_base(kd_team_max(&team, __builtin_fmaxf(kd_max_of(z, count), z_edge)));
    make_terms(work, base, z, count);
    make_terms(work, base, &z_edge, 1);
    float total = total_of(work, &team, z, count, &z_edge);
    normalizer by = normalizer_for(work, total);
#if KD_HAS_CLUSTERS
    if (row->form.schedule == KD_CLUSTER)
        by = normalizer_in_cluster(work, row, &team, base, total);
#endif

    write_results(work, &chunk, by, z);
    if (edge.live)
        write_results(work, &edge, by, &z_edge);
}

KD_INLINE kd_exp_sum accumulate(const kd_softmax_work *work, const kd_row *row) {
    kd_exp_sum sum = empty_sum(work);
    KD_SWEEP(row, chunk, {
        float z[KD_MAX_VALUES];
        read_logits(work, &chunk, z);
        add_logits(work, &sum, z, kd_values_of(chunk.form));
    });
    return sum;
}

KD_INLINE void normalize(const kd_softmax_work *work, const kd_row *row, kd_exp_sum sum) {
    normalizer by = normalizer_for(work, sum.sum.total);
    KD_SWEEP(row, chunk, {
        float z[KD_MAX_VALUES];
        read_logits(work, &chunk, z);
        make_terms(work, sum.base, z, kd_values_of(chunk.form));
        write_results(work, &chunk, by, z);
    });
}

KD_INLINE void softmax_in_two_passes(const kd_softmax_work *work, kd_row *row) {
    kd_exp_sum sum = empty_sum(work);
    if (row->plan->phases & KD_PHASE_REDUCE)
        sum = accumulate(work, row);
    else
        KD_SWEEP_PARTIALS(row, part, merge(work, &sum, part.first, part.second));
    if (has_per_row(work, row->form, KD_SOFTMAX_SINKS) && row->plan->phases & KD_PHASE_WRITE &&
        kd_row_leads(row)) {
        float sink = per_row(work, &row->start, KD_SOFTMAX_SINKS);
        add_logits(work, &sum, &sink, 1);
    }
    sum = across_team(work, &row->team, sum);
    if (row->plan->phases & KD_PHASE_WRITE)
        normalize(work, row, sum);
    else
        kd_store_partial(row, (kd_row_partial){sum.base, sum.sum.total});
}

KD_INLINE void softmax(const kd_softmax_call *call, kd_chunk_form form) {
    form.anchor = KD_SOFTMAX_Y;
    kd_row row = kd_row_open_prefetching(&call->work.space, &call->plan, form);
    if (kd_holds_row(form.schedule))
        softmax_in_registers(&call->work, &row);
    else
        softmax_in_two_passes(&call->work, &row);
}

#define DEFINE(name, schedule, values, registers, summary) \
    KD_ROW_KERNELS(softmax, kd_softmax_call, name, schedule, values, registers)
KD_SOFTMAX_VARIANTS(DEFINE)
