#include "quantize/cpu/blocks.h"

#include "rows/cpu/codes.h"

#ifndef KD_CPU_GENERIC

static void run(const kd_space *space, int64_t first, int64_t count) {
    const kd_offsets origin = kd_row_offsets(space, first);
    const kd_dim next = space->dim[KD_ROW];
    const kd_view x = space->operand[KD_QUANTIZE_X];
    char *codes = space->operand[KD_QUANTIZE_Q].data + origin.of[KD_QUANTIZE_Q];
    float *scales = (float *)space->operand[KD_QUANTIZE_SCALE].data + origin.of[KD_QUANTIZE_SCALE];
    for (int64_t block = 0; block < count; block++) {
        const int64_t at = origin.of[KD_QUANTIZE_X] + block * next.stride[KD_QUANTIZE_X];
        scales[block * next.stride[KD_QUANTIZE_SCALE]] = kd_quantize_block(
            x.data + at * x.element_bytes, x.dtype, codes + block * next.stride[KD_QUANTIZE_Q]);
    }
}

const kd_quantize_blocks KD_ISA(kd_quantize_blocks) = {run};

#endif
