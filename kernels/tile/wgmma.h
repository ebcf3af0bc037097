/* Int8 MMA by a warpgroup on sm_90, from tiles that TMA laid out with the 128-byte swizzle. As in mma_sync.h,
 * b is the instruction's 64 rows and a its columns. */
#ifndef KD_TILE_WGMMA_H
#define KD_TILE_WGMMA_H

#include "arch/nvidia_matrix.h"

enum { KD_WARPGROUP = 4 * KD_WAVE };

/* Adds to the accumulator, or replaces it. */
typedef void kd_wgmma_fn(int32_t *acc, uint64_t b_descriptor, uint64_t a_descriptor, bool add);

#define KD_DEFINE_WGMMA(name, a_rows)                                                           \
    KD_INLINE void name(int32_t *acc, uint64_t b_descriptor, uint64_t a_descriptor, bool add) { \
        KD_WGMMA(a_rows, acc, b_descriptor, a_descriptor, add);                                 \
    }

/* Issues the MMA of one block of 32. Descriptors count in 16 bytes. */
KD_INLINE void kd_wgmma_block(kd_wgmma_fn *mma, uint32_t b_address, uint32_t a_address, int block,
                              int32_t *acc, bool add) {
    uint64_t b = kd_wgmma_descriptor(b_address), a = kd_wgmma_descriptor(a_address);
    mma(acc, b + 2 * block, a + 2 * block, add);
}

/* Stores the accumulator for `a_rows` rows of a as rows of c, `pitch` bytes apart. */
KD_INLINE void kd_wgmma_store(KD_LOCAL char *to, int pitch, int a_rows, const int32_t *acc) {
    KD_LOCAL char *corner = to + kd_lane() % 4 * 2 * pitch + (kd_wave() * 16 + kd_lane() / 4) * 4;
    KD_EACH (i, a_rows / 2)
        *(KD_LOCAL int32_t *)(corner + (i / 4 * 8 + i % 2) * pitch + i / 2 % 2 * 32) = acc[i];
}

#endif
