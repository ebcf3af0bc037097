/* Quantizes blocks of 32 on the CPU, for quantize and for the ops that have q as a second output. */
#ifndef KD_ROWS_CPU_CODES_H
#define KD_ROWS_CPU_CODES_H

#include "rows/codes.h"
#include "rows/cpu/tile.h"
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

/* kd_begin_write and kd_end_write for y. With codes the tile is one row, and its results go through the
 * stage. */
KD_INLINE kd_panel kd_begin_write_with_codes(const kd_tile *tile, kd_chunk chunk, const float *q_scale,
                                             float *stage) {
    return q_scale ? kd_panel_of_floats(tile, stage)
                   : kd_begin_write(tile, chunk, KD_LAYER_Y, (kd_blend){1, 0}, stage);
}

KD_INLINE void kd_end_write_with_codes(const kd_tile *tile, kd_chunk chunk, float *q_scale, float *stage,
                                       kd_panel y) {
    const int64_t at = tile->origin.of[KD_LAYER_Q] + chunk.first;
    for (int i = 0; q_scale && i < chunk.cols; i += KD_CODE_BLOCK)
        q_scale[(at + i) / KD_CODE_BLOCK] = kd_quantize_block((const char *)(stage + i), KD_F32,
                                                              tile->space->operand[KD_LAYER_Q].data + at + i);
    kd_end_write(tile, chunk, KD_LAYER_Y, (kd_blend){1, 0}, stage, y);
}

#endif
