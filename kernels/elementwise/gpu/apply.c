/* elementwise: a function of a and an optional b. */
#include "elementwise/args.h"
#include "elementwise/formula.h"
#include "rows/gpu/codes.h"

KD_INLINE void apply(const kd_elementwise_work *work, const kd_chunk *chunk) {
    int count = kd_values_of(chunk->form);
    bool has_b = work->space.operand[KD_LAYER_OTHER].data;
    uint32_t a_words[KD_MAX_VALUES], b_words[KD_MAX_VALUES];
    float a[KD_MAX_VALUES] = {0}, b[KD_MAX_VALUES];
    kd_load_chunk(chunk, KD_LAYER_X, 0, a_words);
    KD_EACH (i, count)
        b[i] = 1;
    if (has_b) {
        kd_load_chunk(chunk, KD_LAYER_OTHER, 0, b_words);
        kd_unpack(chunk, KD_LAYER_OTHER, b_words, b);
    }
    kd_unpack(chunk, KD_LAYER_X, a_words, a);

    kd_elementwise_apply(work, a, b, count);
    kd_write(chunk, KD_LAYER_Y, a);
    kd_write_blocks(chunk, work->q_scale, a);
}

KD_INLINE void elementwise(const kd_elementwise_call *call, kd_chunk_form form) {
    kd_row row = kd_row_open(&call->work.space, &call->plan, form);
    KD_SWEEP(&row, chunk, apply(&call->work, &chunk));
}

#define DEFINE(name, schedule, values, registers, summary) \
    KD_ROW_KERNELS(elementwise, kd_elementwise_call, name, schedule, values, registers)
KD_ELEMENTWISE_VARIANTS(DEFINE)
KD_ROW_KERNELS(elementwise, kd_elementwise_call, strided, KD_STRIDED, 2, 128)
