/* softmax_backward. A thread reads an element before it writes it, so dx may be y or dy. */
#include "rows/gpu/prefetch.h"
#include "rows/gpu/sum.h"
#include "softmax/args.h"
#include "softmax/formula.h"

typedef struct loaded {
    uint32_t y[KD_MAX_VALUES], dy[KD_MAX_VALUES];
} loaded;

KD_INLINE void load(const kd_chunk *chunk, loaded *words) {
    kd_load_chunk(chunk, KD_SOFTMAX_BACKWARD_Y, 0, words->y);
    kd_load_chunk(chunk, KD_SOFTMAX_BACKWARD_DY, 0, words->dy);
}

KD_INLINE void unpack(const kd_chunk *slice, const loaded *words, int at, float *y, float *dy) {
    kd_unpack(slice, KD_SOFTMAX_BACKWARD_Y, words->y + at, y);
    kd_unpack(slice, KD_SOFTMAX_BACKWARD_DY, words->dy + at, dy);
}

KD_INLINE void accumulate(const kd_softmax_backward_work *work, const kd_chunk *chunk, kd_sum *sum) {
    loaded words;
    load(chunk, &words);
    KD_EACH_SLICE(chunk, slice, at, {
        float y[KD_SLICE], dy[KD_SLICE];
        unpack(&slice, &words, at, y, dy);
        if (work->algo != KD_SOFTMAX_LOG)
            KD_EACH (i, kd_values_of(slice.form))
                dy[i] *= y[i];
        kd_sum_add(sum, kd_sum_of(dy, kd_values_of(slice.form)));
    });
}

/* The usual form has no branch per value. The others go a value at a time, which takes fewer registers. */
KD_INLINE void gradients(const kd_softmax_backward_work *work, float total, const float *y, float *dy,
                         int count) {
    bool log_form = work->algo == KD_SOFTMAX_LOG;
    if (!log_form && __builtin_fabsf(work->blend.alpha) <= 1)
        KD_EACH (i, count)
            dy[i] = kd_softmax_gradient(false, y[i], dy[i], total, 1) * work->blend.alpha;
    else
        KD_EACH (i, count) {
            dy[i] = kd_softmax_gradient(log_form, y[i], dy[i], total, work->blend.alpha);
            kd_pin_value(dy[i]);
        }
}

KD_INLINE void write_gradient(const kd_softmax_backward_work *work, const kd_chunk *chunk, float total) {
    loaded words;
    load(chunk, &words);
    KD_EACH_SLICE(chunk, slice, at, {
        float y[KD_SLICE], dy[KD_SLICE];
        unpack(&slice, &words, at, y, dy);
        gradients(work, total, y, dy, kd_values_of(slice.form));
        kd_write_onto(&slice, KD_SOFTMAX_BACKWARD_DX, work->blend.beta, dy);
    });
}

KD_INLINE void softmax_backward(const kd_softmax_backward_call *call, kd_chunk_form form) {
    kd_row row = kd_row_open_prefetching(&call->work.space, &call->plan, form);
    kd_sum sum = {0};
    if (call->plan.phases & KD_PHASE_REDUCE)
        KD_SWEEP(&row, chunk, accumulate(&call->work, &chunk, &sum));
    else
        KD_SWEEP_PARTIALS(&row, part, kd_sum_add(&sum, part.first));
    float total = kd_team_sum(&row.team, sum.total);
    if (call->plan.phases & KD_PHASE_WRITE)
        KD_SWEEP(&row, chunk, write_gradient(&call->work, &chunk, total));
    else
        kd_store_partial(&row, (kd_row_partial){total});
}

#define DEFINE(name, schedule, values, registers, summary) \
    KD_ROW_KERNELS(softmax_backward, kd_softmax_backward_call, name, schedule, values, registers)
KD_SOFTMAX_BACKWARD_VARIANTS(DEFINE)
