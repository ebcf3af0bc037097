/* elementwise: a function of a and an optional b. */
#include "elementwise/formula.h"
#include "elementwise/variants.h"
#include "rows/gpu/layer_codes.h"

KD_INLINE void apply(const kd_elementwise_work *work, const kd_chunk *chunk) {
    int count = kd_values_of(chunk->form);
    bool has_b = work->space.operand[KD_LAYER_OTHER].data;
    uint32_t a_words[KD_MAX_VALUES], b_words[KD_MAX_VALUES];
    float a[KD_MAX_VALUES] = {0}, b[KD_MAX_VALUES];
    kd_fetch(chunk, KD_LAYER_X, 0, a_words);
    KD_EACH (i, count)
        b[i] = 1;
    if (has_b) {
        kd_fetch(chunk, KD_LAYER_OTHER, 0, b_words);
        kd_unpack(chunk, KD_LAYER_OTHER, b_words, b);
    }
    kd_unpack(chunk, KD_LAYER_X, a_words, a);

    if (work->op == KD_ELEMENTWISE_SWIGLU)
        KD_EACH (i, count)
            a[i] = kd_elementwise_of(KD_ELEMENTWISE_SWIGLU, work->alpha, a[i], b[i]);
    else
        KD_EACH (i, count)
            a[i] = kd_elementwise_of(work->op, work->alpha, a[i], b[i]);
    kd_write(chunk, KD_LAYER_Y, a);
    kd_write_blocks(chunk, work->q_scale, a);
}

KD_INLINE void elementwise(const kd_elementwise_call *call, kd_form form) {
    kd_line line = kd_line_open(&call->work.space, &call->plan, form);
    KD_SWEEP(&line, chunk, apply(&call->work, &chunk));
}

#define DEFINE(name, schedule, values, registers, summary) \
    KD_LINE_KERNELS(elementwise, kd_elementwise_call, name, schedule, values, registers)
KD_ELEMENTWISE_VARIANTS(DEFINE)
KD_LINE_KERNELS(elementwise, kd_elementwise_call, strided, KD_STRIDED, 2, 128)
