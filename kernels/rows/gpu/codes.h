/* From a chunk's values to int8 codes, for quantize and for the ops that have q as a second output. */
#ifndef KD_ROWS_GPU_CODES_H
#define KD_ROWS_GPU_CODES_H

#include "rows/codes.h"
#include "rows/gpu/chunk.h"
#include "rows/layer.h"

/* The bits of the largest magnitude among `values` and `peak`. As an integer, NaN is above all else. */
KD_INLINE uint32_t kd_peak_bits(uint32_t peak, const float *values, int count) {
    KD_EACH (i, count)
        peak = __builtin_elementwise_max(peak, kd_bits_of(__builtin_fabsf(values[i])));
    return peak;
}

/* kd_code of each value, as the live vectors of an i8 operand. */
KD_INLINE void kd_write_codes(const kd_chunk *chunk, int operand, const float *values, float inverse,
                              float zero) {
    uint32_t words[KD_MAX_VALUES];
    KD_EACH (i, kd_values_of(chunk->form)) {
        int within = i % chunk->form.width;
        uint32_t *word = &words[i - within + within / 4];
        uint32_t code = (uint8_t)kd_code(values[i], inverse, zero);
        *word = within % 4 ? *word | code << within % 4 * 8 : code;
    }
    kd_store_chunk(chunk, operand, 1, words);
}

/* The second outputs q and q_scale. The plan must give each block of 32 to neighbouring lanes, as one vector
 * of each; so a row has no edges. */
KD_INLINE void kd_write_blocks(const kd_chunk *chunk, KD_GLOBAL float *q_scale, const float *values) {
    int width = chunk->form.width;
    if (!q_scale || (width == 1 && kd_vecs_along_cols(chunk->form)))
        return;
    KD_EACH (vec, chunk->form.vecs) {
        kd_chunk one = *chunk;
        one.form.vecs = 1;
        one.live -= vec;
        one.skipped = vec;
        const float *own = values + vec * width;
        uint32_t peak =
            kd_lanes_reduce(KD_CODE_BLOCK / width - 1, KD_TEAM_MAX_BITS, kd_peak_bits(0, own, width));
        float scale = kd_symmetric_scale(kd_float_of(peak));
        uint64_t at = chunk->start.of[KD_LAYER_Q] + chunk->col + (vec << chunk->step_log2);
        if (one.live > 0 && at % KD_CODE_BLOCK == 0)
            q_scale[at / KD_CODE_BLOCK] = scale;
        kd_write_codes(&one, KD_LAYER_Q, own, 1 / scale, 0);
    }
}

#endif
