/* The short cut for symmetric blocks, which are too short to be worth a tile each. */
#ifndef KD_QUANTIZE_CPU_BLOCKS_H
#define KD_QUANTIZE_CPU_BLOCKS_H

#include "quantize/args.h"

typedef struct kd_quantize_blocks {
    /* Takes `count` rows of the space, each a dense block, that follow one another along its fastest
     * dimension. */
    void (*run)(const kd_space *space, int64_t first, int64_t count);
} kd_quantize_blocks;

extern const kd_quantize_blocks kd_quantize_blocks_avx2, kd_quantize_blocks_avx512;

#endif
