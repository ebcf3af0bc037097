/* mma.h's minimums where they are always added block by block. */
#ifndef KD_TILE_MINIMUMS_H
#define KD_TILE_MINIMUMS_H

#include "tile/mma.h"

KD_INLINE bool kd_mma_takes_minimums(kd_tile tile, int terms) {
    (void)tile, (void)terms;
    return false;
}

KD_INLINE void kd_mma_minimums(kd_tile tile, kd_stage_minimums from, kd_accumulator acc) {
    (void)tile, (void)from, (void)acc;
}

#endif
