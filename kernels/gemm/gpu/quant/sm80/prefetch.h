/* Prefetching for mainloops in which four lanes load a row's next four groups into registers. Those hold one
 * step, which is too little in flight where memory is the bound. */
#ifndef KD_GEMM_GPU_QUANT_SM80_PREFETCH_H
#define KD_GEMM_GPU_QUANT_SM80_PREFETCH_H

#include "gemm/gpu/quant/weights.h"

/* Asks the L2 for the step at group `at` of each row. Two lanes ask for its codes, and one for each other
 * plane. */
KD_INLINE void kd_prefetch_step(int32_t format, const kd_planes *planes, const uint32_t *first_groups,
                                int rows, uint32_t at, uint32_t end) {
    const kd_block_layout layout = kd_layout_of(format);
    const uint32_t lane = kd_lane() % 4, group = at + (lane == 1 ? 2 : 0);
    const enum kd_plane third = layout.plane[KD_PLANE_EXTRA].bytes ? KD_PLANE_EXTRA : KD_PLANE_SCALES;
    KD_GLOBAL const char *plane = lane < 2    ? planes->plane[KD_PLANE_CODES]
                                  : lane == 2 ? planes->plane[third]
                                              : planes->plane[KD_PLANE_SCALES];
    const uint32_t block_bytes = lane < 2    ? layout.plane[KD_PLANE_CODES].bytes
                                 : lane == 2 ? layout.plane[third].bytes
                                             : layout.plane[KD_PLANE_SCALES].bytes;
    KD_EACH (i, rows)
        if (group < end)
            kd_prefetch_l2(plane + (uint64_t)(first_groups[i] + group) * block_bytes /
                                       (layout.length / KD_GROUP_WEIGHTS));
}

#endif
