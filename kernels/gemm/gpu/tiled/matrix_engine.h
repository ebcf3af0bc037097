/* Multiplies a tile on AMD's matrix cores. b is the product's x and a is its y, so that a lane's quads run
 * along the rows of c. */
#ifndef KD_GEMM_GPU_TILED_MATRIX_ENGINE_H
#define KD_GEMM_GPU_TILED_MATRIX_ENGINE_H

#include "arch/amd_matrix.h"
#include "gemm/gpu/tiled/tile.h"

enum { KD_ENGINE_UNIT = KD_FRAGMENT_BYTES < KD_GEMM_CHUNK ? KD_FRAGMENT_BYTES : KD_GEMM_CHUNK };

KD_INLINE uint32_t kd_wave_width(kd_tile tile) {
    return tile.quads / KD_MATRIX_QUADS * KD_MATRIX_SIDE;
}

KD_INLINE uint32_t kd_wave_column(kd_tile tile) {
    return kd_wave() % (tile.n / kd_wave_width(tile)) * kd_wave_width(tile);
}

KD_INLINE uint32_t kd_share_row(kd_tile tile, uint32_t row) {
    uint32_t wave_row = kd_wave() / (tile.n / kd_wave_width(tile)) * tile.rows;
    return (wave_row + row) * KD_MATRIX_SIDE + kd_lane() % KD_MATRIX_SIDE;
}

KD_INLINE uint32_t kd_share_column(kd_tile tile, uint32_t quad) {
    return kd_wave_column(tile) + quad / KD_MATRIX_QUADS * KD_MATRIX_SIDE +
           kd_matrix_quad_start(quad % KD_MATRIX_QUADS);
}

KD_INLINE kd_fragment kd_read_fragment(kd_tile tile, KD_LOCAL const char *shared, uint32_t buffer,
                                       uint32_t row, int further, int block) {
    uint32_t k = block * KD_GEMM_BLOCK + kd_fragment_start();
    KD_LOCAL const char *first = shared + kd_tile_place(tile, buffer, row, further, k);
#if KD_FRAGMENT_BYTES > 16
    kd_fragment fragment;
    fragment.lo = *(KD_LOCAL const kd_i32x4 *)first;
    fragment.hi = *(KD_LOCAL const kd_i32x4 *)(shared + kd_tile_place(tile, buffer, row, further, k + 16));
    return fragment;
#else
    return *(KD_LOCAL const kd_fragment *)first;
#endif
}

KD_INLINE void kd_add_product(kd_fragment a, kd_fragment b, kd_i32x4 quads[KD_MATRIX_QUADS]) {
#if KD_WAVE == 64
    quads[0] = kd_matrix_product(b, a, quads[0]);
#else
    kd_matrix_sums sums =
        kd_matrix_product(b, a, __builtin_shufflevector(quads[0], quads[1], 0, 1, 2, 3, 4, 5, 6, 7));
    quads[0] = sums.lo;
    quads[1] = sums.hi;
#endif
}

typedef struct kd_fragments {
    kd_fragment a[KD_MAX_ROWS], b[KD_MAX_QUADS];
} kd_fragments;

KD_INLINE void kd_read_block(kd_tile tile, KD_LOCAL const char *shared, uint32_t buffer, int block,
                             kd_fragments *to) {
    KD_EACH (i, tile.rows)
        to->a[i] = kd_read_fragment(tile, shared, buffer, kd_share_row(tile, 0), i * KD_MATRIX_SIDE, block);
    KD_EACH (j, tile.quads / KD_MATRIX_QUADS)
        to->b[j] = kd_read_fragment(tile, shared, buffer, kd_wave_column(tile) + kd_fragment_x_row(),
                                    tile.m + j * KD_MATRIX_SIDE, block);
}

/* Reads run a block ahead. Left alone, the scheduler saves registers by waiting for each. With block scales
 * it is left alone, since it then overlaps the products with their scaling. */
KD_INLINE void kd_multiply(kd_tile tile, KD_LOCAL const char *shared, uint32_t buffer, int first, int count,
                           kd_sums sums) {
    kd_fragments ring[2];
    kd_read_block(tile, shared, buffer, first, &ring[0]);
    KD_EACH (block, count) {
        if (block + 1 < count)
            kd_read_block(tile, shared, buffer, first + block + 1, &ring[(block + 1) % 2]);
        if (!tile.blocked)
            kd_sched_barrier();
        KD_EACH (j, tile.quads / KD_MATRIX_QUADS) {
            KD_EACH (i, tile.rows)
                kd_add_product(ring[block % 2].a[i], ring[block % 2].b[j], &sums[i][j * KD_MATRIX_QUADS]);
        }
        if (!tile.blocked)
            kd_sched_barrier();
    }
}

#endif
