/* The steps of quantize on a GPU, from a chunk's values to its codes. */
#ifndef KD_QUANTIZE_GPU_CODES_H
#define KD_QUANTIZE_GPU_CODES_H

#include "quantize/formula.h"
#include "rows/gpu/chunk.h"

/* The bits of the largest magnitude among `values` and `peak`. As an integer, NaN is above all else. */
KD_INLINE uint32_t kd_peak_bits(uint32_t peak, const float *values, int count) {
    KD_EACH (i, count)
        peak = __builtin_elementwise_max(peak, kd_bits_of(__builtin_fabsf(values[i])));
    return peak;
}

/* kd_code of each value, as the live packs of an i8 operand. */
KD_INLINE void kd_write_codes(const kd_chunk *chunk, int operand, const float *values, float inverse,
                              float zero) {
    uint32_t words[KD_MAX_VALUES];
    KD_EACH (i, kd_values_of(chunk->form)) {
        int within = i % chunk->form.width;
        uint32_t *word = &words[i - within + within / 4];
        uint32_t code = (uint8_t)kd_code(values[i], inverse, zero);
        *word = within % 4 ? *word | code << within % 4 * 8 : code;
    }
    kd_deposit(chunk, operand, 1, words);
}

#endif
