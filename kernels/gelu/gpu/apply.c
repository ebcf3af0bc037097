/* gelu and gelu_backward: a function of x, times an optional factor. */
#include "gelu/formula.h"
#include "gelu/variants.h"
#include "rows/gpu/prefetch.h"

KD_INLINE void evaluate(int32_t form, float *x, int count) {
#define CASE(label, function)      \
    case label:                    \
        KD_EACH (i, count)         \
            x[i] = function(x[i]); \
        break
    switch (form) {
        CASE(KD_GELU_ERF, kd_gelu_erf);
        CASE(KD_GELU_TANH, kd_gelu_tanh);
        CASE(KD_GELU_QUICK, kd_gelu_quick);
        CASE(KD_GELU_ERF + KD_GELU_SLOPE, kd_gelu_erf_slope);
        CASE(KD_GELU_TANH + KD_GELU_SLOPE, kd_gelu_tanh_slope);
        CASE(KD_GELU_QUICK + KD_GELU_SLOPE, kd_gelu_quick_slope);
    default: __builtin_unreachable();
    }
#undef CASE
}

KD_INLINE void apply(const kd_gelu_work *work, const kd_chunk *chunk) {
    int count = kd_values_of(chunk->form);
    bool has_factor = work->space.operand[KD_GELU_FACTOR].data, has_room = count <= 2 * KD_SLICE;
    uint32_t x_words[KD_MAX_VALUES], factor_words[KD_MAX_VALUES];
    float values[KD_MAX_VALUES];
    kd_fetch(chunk, KD_GELU_X, 0, x_words);
    if (has_factor && has_room)
        kd_fetch(chunk, KD_GELU_FACTOR, 0, factor_words);
    kd_unpack(chunk, KD_GELU_X, x_words, values);
    evaluate(work->form, values, count);

    KD_EACH_SLICE(chunk, slice, at, {
        kd_pin_all(values + at, kd_values_of(slice.form));
        if (has_factor) {
            float factors[KD_SLICE];
            if (!has_room)
                kd_fetch(&slice, KD_GELU_FACTOR, 0, factor_words + at);
            kd_unpack(&slice, KD_GELU_FACTOR, factor_words + at, factors);
            KD_EACH (i, kd_values_of(slice.form))
                values[at + i] *= factors[i];
        }
    });
    if (work->blend.alpha != 1)
        KD_EACH (i, count)
            values[i] *= work->blend.alpha;
    kd_write_onto(chunk, KD_GELU_OUT, work->blend.beta, values);
}

KD_INLINE void gelu(const kd_gelu_call *call, kd_form form) {
    kd_line line = kd_line_open_eagerly(&call->work.space, &call->plan, form);
    KD_SWEEP(&line, chunk, apply(&call->work, &chunk));
}

#define DEFINE(name, schedule, values, registers, summary) \
    KD_LINE_KERNELS(gelu, kd_gelu_call, name, schedule, values, registers)
KD_GELU_VARIANTS(DEFINE)
