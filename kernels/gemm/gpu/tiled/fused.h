/* The mainloop of large tiles on MFMA, where a third instruction to scale each element would outlast the
 * products. */
#ifndef KD_GEMM_GPU_TILED_FUSED_H
#define KD_GEMM_GPU_TILED_FUSED_H

#include "gemm/gpu/tiled/kernel.h"

/* Above this, a scale's product with KD_MAGIC may overflow. */
#define KD_LARGEST_FUSED_SCALE 0x1p104f

KD_INLINE bool kd_any_in_workgroup(bool holds, KD_LOCAL int32_t *flag) {
    kd_barrier();
    *flag = false;
    kd_barrier();
    if (holds)
        *flag = true;
    kd_barrier();
    const bool any = kd_readfirstlane(*flag);
    kd_barrier();
    return any;
}

/* Assumes that a's scales are small enough to fuse with the conversion. If one is not, the tile starts over.
 */
KD_INLINE void kd_fused_mainloop(const kd_gemm_work *work, kd_k_iterator *iterator, kd_loader a, kd_loader b,
                                 KD_LOCAL char *lds, kd_accumulator acc, int32_t b_sums[]) {
    if (a.tile.blocked && a.tile.m >= 128) {
        const uint32_t first = iterator->next;
        kd_loader rounding = a;
        rounding.rounds_scales = true;
        a.staged->largest_scale = 0;
        kd_mainloop(work, iterator, rounding, b, lds, acc, b_sums);
        if (!kd_any_in_workgroup(a.staged->largest_scale > KD_LARGEST_FUSED_SCALE, (KD_LOCAL int32_t *)lds))
            return;
        iterator->next = first;
        kd_clear_accumulator(a.tile, acc);
    }
    kd_mainloop(work, iterator, a, b, lds, acc, b_sums);
}

#define KD_FUSED_TILED(...) KD_FORMATS(KD_TILED_KERNEL, kd_fused_mainloop, false, __VA_ARGS__)

#endif
