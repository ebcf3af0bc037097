/* How partial sums pass from stream-K's helpers to its owners: through the workspace, as the registers hold
 * them, from each warp to the same warp of the owner. */
#ifndef KD_GEMM_GPU_SM90_PARTIALS_H
#define KD_GEMM_GPU_SM90_PARTIALS_H

#include "arch/wave.h"
#include "gemm/gpu/sm90/kernel.h"

/* Marks a warp's sums as written, until their reader erases it. The workspace may hold anything, and clearing
 * the marks first would take a launch. So the mark is 64 random bits of a kind that ops do not compute: each
 * half is a signalling NaN, and as an integer is more than a tail can add up to. */
#define WRITTEN UINT64_C(0x7fa5c3e97f9b1d47)

typedef struct warp_partials {
    KD_GLOBAL uint64_t *mark;
    KD_GLOBAL kd_i32x4 *sums; /* the lane's, KD_WAVE apart */
} warp_partials;

KD_INLINE warp_partials partials_in(variant v, const kd_wgmma_args *args, assignment mine, uint32_t tail) {
    uint32_t warp = (tail * args->multicast + mine.multicast_rank) * (v.n / KD_WGMMA_WARP_ROWS) + kd_wave();
    KD_GLOBAL char *at = args->workspace + warp * (uint32_t)KD_WGMMA_WARP_PARTIAL_BYTES(v.m);
    return (warp_partials){(KD_GLOBAL uint64_t *)at,
                           (KD_GLOBAL kd_i32x4 *)(at + KD_WGMMA_MARK_BYTES) + kd_lane()};
}

KD_INLINE void leave_partials(variant v, const kd_wgmma_args *args, assignment mine, uint32_t tail,
                              const int32_t *acc) {
    warp_partials to = partials_in(v, args, mine, tail);
    KD_EACH (i, v.m / 8)
        to.sums[i * KD_WAVE] = (kd_i32x4){acc[4 * i], acc[4 * i + 1], acc[4 * i + 2], acc[4 * i + 3]};
    kd_wave_sync();
    if (kd_lane() == 0)
        kd_store_release(to.mark, WRITTEN);
}

KD_INLINE void add_partials(variant v, const kd_wgmma_args *args, assignment mine, int32_t *acc) {
    enum { LOADS = 12 }; /* in flight, as registers allow */
    const kd_stream_k wave = args->stream_k;
    KD_ROLLED
    for (uint32_t tail = mine.cluster - wave.helpers; tail < wave.owners * wave.tails; tail += wave.owners) {
        warp_partials from = partials_in(v, args, mine, tail);
        while (kd_load_acquire(from.mark) != WRITTEN)
            continue;
        KD_EACH (batch, (v.m / 8 + LOADS - 1) / LOADS) {
            int first = batch * LOADS, count = v.m / 8 - first < LOADS ? v.m / 8 - first : LOADS;
            kd_i32x4 sums[LOADS];
            KD_EACH (i, count)
                sums[i] = from.sums[(first + i) * KD_WAVE];
            KD_EACH (i, 4 * count)
                acc[4 * first + i] += sums[i / 4][i % 4];
            kd_wgmma_fence_accumulator(acc + 4 * first, 4 * count);
        }
        kd_wave_sync();
        if (kd_lane() == 0)
            *from.mark = 0;
    }
}

#endif
