/* softmax_backward. A thread reads an element before it writes it, so dx may be y or dy. */
#include "rows/gpu/prefetch.h"
#include "rows/gpu/sum.h"
#include "softmax/variants.h"

typedef struct fetched {
    uint32_t y[KD_MAX_VALUES], dy[KD_MAX_VALUES];
} fetched;

KD_INLINE void fetch(const kd_chunk *chunk, fetched *words) {
    kd_fetch(chunk, KD_SOFTMAX_BACKWARD_Y, 0, words->y);
    kd_fetch(chunk, KD_SOFTMAX_BACKWARD_DY, 0, words->dy);
}

KD_INLINE void unpack(const kd_chunk *slice, const fetched *words, int at, float *y, float *dy) {
    kd_unpack(slice, KD_SOFTMAX_BACKWARD_Y, words->y + at, y);
    kd_unpack(slice, KD_SOFTMAX_BACKWARD_DY, words->dy + at, dy);
}

KD_INLINE void gather(const kd_softmax_backward_work *work, const kd_chunk *chunk, kd_sum *sum) {
    fetched words;
    fetch(chunk, &words);
    KD_EACH_SLICE(chunk, slice, at, {
        float y[KD_SLICE], dy[KD_SLICE];
        unpack(&slice, &words, at, y, dy);
        if (work->algo != KD_SOFTMAX_LOG)
            KD_EACH (i, kd_values_of(slice.form))
                dy[i] *= y[i];
        kd_sum_add(sum, kd_sum_of(dy, kd_values_of(slice.form)));
    });
}

KD_INLINE float gradient(int32_t algo, float y, float dy, float total) {
    return algo == KD_SOFTMAX_LOG ? __builtin_fmaf(-kd_exp(y), total, dy) : y * (dy - total);
}

KD_INLINE void write_gradient(const kd_softmax_backward_work *work, const kd_chunk *chunk, float total) {
    fetched words;
    fetch(chunk, &words);
    KD_EACH_SLICE(chunk, slice, at, {
        float y[KD_SLICE], dy[KD_SLICE];
        unpack(&slice, &words, at, y, dy);
        KD_EACH (i, kd_values_of(slice.form))
            dy[i] = gradient(work->algo, y[i], dy[i], total) * work->blend.alpha;
        kd_write_onto(&slice, KD_SOFTMAX_BACKWARD_DX, work->blend.beta, dy);
    });
}

KD_INLINE void softmax_backward(const kd_softmax_backward_call *call, kd_form form) {
    kd_line line = kd_line_open_eagerly(&call->work.space, &call->plan, form);
    kd_sum sum = {0};
    if (call->plan.phases & KD_GATHER)
        KD_SWEEP(&line, chunk, gather(&call->work, &chunk, &sum));
    else
        KD_SWEEP_PARTIALS(&line, part, kd_sum_add(&sum, part.first));
    float total = kd_team_sum(&line.team, sum.total);
    if (call->plan.phases & KD_WRITE)
        KD_SWEEP(&line, chunk, write_gradient(&call->work, &chunk, total));
    else
        kd_leave_partial(&line, (kd_partial){total});
}

#define DEFINE(name, schedule, values, registers, summary) \
    KD_LINE_KERNELS(softmax_backward, kd_softmax_backward_call, name, schedule, values, registers)
KD_SOFTMAX_BACKWARD_VARIANTS(DEFINE)
