/* Quantizes a block that is held in registers. */
#ifndef KD_QUANTIZE_CPU_ONE_BLOCK_H
#define KD_QUANTIZE_CPU_ONE_BLOCK_H

#include "arch/cpu/vectors.h"
#include "quantize/formula.h"
#include "rows/layer.h"

/* Writes the symmetric codes of a dense block of a floating type, and returns its scale. */
KD_INLINE float kd_quantize_block(const char *from, int32_t dtype, char *codes) {
    enum { VECTORS = KD_CODE_BLOCK / KD_LANES };
    kd_floats values[VECTORS], most = {0};
    kd_ints nans = {0};
    kd_load_vectors(values, VECTORS, from, dtype);
    KD_UNROLLED_FOR (i, VECTORS) {
        most = kd_greater(kd_abs(values[i]), most);
        nans |= kd_is_nan(values[i]);
    }
    const float scale = kd_symmetric_scale(kd_total_of_words((kd_words)nans) ? NAN : kd_greatest(most));
    KD_UNROLLED_FOR (i, VECTORS)
        kd_store_i8(codes + i * KD_LANES, values[i] * (1 / scale));
    return scale;
}

#endif
