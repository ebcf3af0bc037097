/* NVIDIA's tensor-core GEMMs: their variants, and what the host tells them.
 *
 * Both families give b to the instruction as its rows and a as its columns. Columns come in steps of 8, so a
 * few tokens waste little. */
#ifndef KD_GEMM_GPU_SM90_VARIANTS_H
#define KD_GEMM_GPU_SM90_VARIANTS_H

#include "gemm/gpu/grid_args.h"

/* ---- mma.sync ---- */

/* X(name, tile m, tile n, tile k, warps along m, n and k, stages, summary) */
#define KD_MMA_VARIANTS(X)                                                                        \
    X(mma_decode, 16, 32, 512, 1, 1, 8, 3, "tensor cores, 16 x 32 tiles whose warps share out K") \
    X(mma_64x64, 64, 64, 128, 2, 4, 1, 4, "tensor cores, 64 x 64 tiles")                          \
    X(mma_128x128, 128, 128, 64, 4, 2, 1, 4, "tensor cores, 128 x 128 tiles")

enum kd_mma_form { KD_MMA_ROW_SCALES, KD_MMA_BLOCKS, KD_MMA_BLOCKS_I4 };

enum { KD_MMA_THREADS = 256 };

/* Both paddings spread a column over all banks. Two buffers of block scales follow the stages. */
#define KD_MMA_SCALE_PITCH(m, n, k) ((m) + (n) + 32 * KD_GEMM_BLOCK / (k))
#define KD_MMA_SHARED_BYTES(m, n, k, stages) \
    (((m) + (n)) * ((k) + 16) * (stages) + 2 * 4 * KD_MMA_SCALE_PITCH(m, n, k) * (k) / KD_GEMM_BLOCK)

/* ---- wgmma ---- */

/* X(tile m, warpgroups): each warpgroup multiplies 64 rows of b. */
#define KD_WGMMA_DECODE_TILES(X) X(16, 1) X(32, 1) X(48, 1) X(64, 1)
#define KD_WGMMA_PREFILL_TILES(X) \
    X(64, 2) X(96, 2) X(128, 2) X(160, 2) X(192, 2) X(208, 2) X(224, 2) X(256, 2)
#define KD_WGMMA_BLOCK_DECODE_TILES(X) X(8, 1) X(16, 1) X(32, 1)
#define KD_WGMMA_BLOCK_PREFILL_TILES(X) X(64, 2)

enum {
    KD_WGMMA_ROWS = 64,
    KD_WGMMA_TALLEST = 256,
    KD_WGMMA_K = 128, /* per step */
    KD_WGMMA_BLOCKS = KD_WGMMA_K / KD_GEMM_BLOCK,
    KD_WGMMA_LEAD = 4, /* steps that are prefetched */
    KD_WGMMA_MOST_SPLITS = 8,
    KD_WGMMA_TRAYS = 2,
    KD_WGMMA_WINDOW = 32, /* blocks whose scales travel together */
    KD_WGMMA_SCALE_PITCH = KD_WGMMA_WINDOW + 4
};

#define KD_WGMMA_THREADS(groups) (((groups) + 1) * 128)
/* The most workgroups that share a compute unit. */
#define KD_WGMMA_RESIDENT(m, groups, blocked) ((groups) > 1 ? 1 : (blocked) && (m) > 8 ? 2 : 3)
/* Bytes per row of sums; the padding spreads a column over the banks. */
#define KD_WGMMA_PITCH(groups) (4 * (groups) * KD_WGMMA_ROWS + 16)
/* Half a tile, or more where registers cannot hold the other half. */
#define KD_WGMMA_TRAY_ROWS(m) ((m) > 224 ? (m) - 112 : (m) / 2)

typedef struct kd_wgmma_row_terms {
    _Alignas(8) float a_scale;
    int32_t a_zero;
} kd_wgmma_row_terms;

/* What a tile's epilogue needs, in shared memory. */
typedef struct kd_wgmma_terms {
    float b_scale[2 * KD_WGMMA_ROWS], bias[2 * KD_WGMMA_ROWS];
    int32_t b_sum[2 * KD_WGMMA_ROWS];
    kd_wgmma_row_terms row[KD_WGMMA_TALLEST];
    _Alignas(16) uint8_t has_wide_zero[4]; /* by warp that loaded them: some zero point does not fit i8 */
} kd_wgmma_terms;

/* A cluster takes one unit of work at a time: a tile, or two neighbouring tiles that share their rows of a,
 * whose K its workgroups may split. Shared memory holds the stages, the trays, the terms and the barriers. */
typedef struct kd_wgmma_args {
    _Alignas(64) uint64_t a_map[16];
    uint64_t b_map[16];
    uint32_t splits, sharers; /* 1 or 2 sharers, which are neighbours in the cluster */
    uint32_t clusters, steps;
    uint32_t units_m, units_n;
    uint32_t band; /* units are taken a band of this many along m at a time, to stay within the L2 */
    uint32_t
        a_box_rows; /* that each sharer loads; the tile's other rows hold anything, and are not written */
    uint32_t row_clocks; /* that the helpers spend on a row of c, at least */
    uint32_t stages, terms_at, barriers_at;
    kd_gemm_grid_args grid;
} kd_wgmma_args;

#endif
