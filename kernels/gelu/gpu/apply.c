/* gelu and gelu_backward: a function of x, times an optional factor. */
#include "arch/activation.h"
#include "gelu/args.h"
#include "rows/gpu/prefetch.h"

KD_INLINE void apply_plain(const kd_gelu_work *work, const kd_chunk *chunk, float *values) {
    KD_WITH_CURVE(work->form,
                  KD_EACH (i, kd_values_of(chunk->form)) values[i] = kd_activate(curve, slope, values[i]));
}

KD_INLINE void apply_product(const kd_gelu_work *work, const float *factors, float *values, int count) {
    kd_scaled scaled[KD_SLICE];
    KD_WITH_CURVE(work->form, KD_EACH (i, count) scaled[i] = kd_activate_scaled(curve, slope, values[i]));
    if (work->blend.alpha == 1)
        KD_EACH (i, count)
            values[i] = kd_product(scaled[i], factors[i], 1);
    else
        KD_EACH (i, count) {
            values[i] = kd_product(scaled[i], factors[i], work->blend.alpha);
            kd_pin_value(values[i]); /* one at a time, since its doubles take many registers */
        }
}

KD_INLINE void apply(const kd_gelu_work *work, const kd_chunk *chunk) {
    bool has_factor = work->space.operand[KD_GELU_FACTOR].data, has_room = kd_slices_of(chunk->form) <= 2;
    uint32_t x_words[KD_MAX_VALUES], factor_words[KD_MAX_VALUES];
    float values[KD_MAX_VALUES];
    kd_load_chunk(chunk, KD_GELU_X, 0, x_words);
    if (has_factor && has_room)
        kd_load_chunk(chunk, KD_GELU_FACTOR, 0, factor_words);
    if (!has_factor && work->blend.alpha == 1) {
        kd_unpack(chunk, KD_GELU_X, x_words, values);
        apply_plain(work, chunk, values);
        kd_write_onto(chunk, KD_GELU_OUT, work->blend.beta, values);
        return;
    }
    KD_EACH_SLICE(chunk, slice, at, {
        float factors[KD_SLICE] = {1, 1, 1, 1, 1, 1, 1, 1};
        if (has_factor) {
            if (!has_room)
                kd_load_chunk(&slice, KD_GELU_FACTOR, 0, factor_words + at);
            kd_unpack(&slice, KD_GELU_FACTOR, factor_words + at, factors);
        }
        kd_unpack(&slice, KD_GELU_X, x_words + at, values);
        apply_product(work, factors, values, kd_values_of(slice.form));
        kd_write_onto(&slice, KD_GELU_OUT, work->blend.beta, values);
    });
}

KD_INLINE void gelu(const kd_gelu_call *call, kd_chunk_form form) {
    form.anchor = KD_GELU_OUT;
    kd_row row = kd_row_open_prefetching(&call->work.space, &call->plan, form);
    KD_SWEEP(&row, chunk, apply(&call->work, &chunk));
}

#define DEFINE(name, schedule, values, registers, summary) \
    KD_ROW_KERNELS(gelu, kd_gelu_call, name, schedule, values, registers)
KD_GELU_VARIANTS(DEFINE)
