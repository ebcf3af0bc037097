/* The extra outputs q and q_scale of norm and elementwise, on a GPU. */
#ifndef KD_ROWS_GPU_LAYER_CODES_H
#define KD_ROWS_GPU_LAYER_CODES_H

#include "quantize/gpu/codes.h"
#include "rows/layer.h"

/* The plan must give each block of 32 to neighbouring lanes, as one pack of each; so a line has no edges. */
KD_INLINE void kd_write_blocks(const kd_chunk *chunk, KD_GLOBAL float *q_scale, const float *values) {
    int width = chunk->form.width;
    if (!q_scale || (width == 1 && kd_packs_along_cols(chunk->form)))
        return;
    KD_EACH (pack, chunk->form.packs) {
        kd_chunk one = *chunk;
        one.form.packs = 1;
        one.live -= pack;
        one.skipped = pack;
        const float *own = values + pack * width;
        uint32_t peak =
            kd_lanes_reduce(KD_CODE_BLOCK / width - 1, KD_TEAM_MAX_BITS, kd_peak_bits(0, own, width));
        float scale = kd_symmetric_scale(kd_float_of(peak));
        uint64_t at = chunk->start.of[KD_LAYER_Q] + chunk->col + (pack << chunk->step_log2);
        if (one.live > 0 && at % KD_CODE_BLOCK == 0)
            q_scale[at / KD_CODE_BLOCK] = scale;
        kd_write_codes(&one, KD_LAYER_Q, own, 1 / scale, 0);
    }
}

#endif
