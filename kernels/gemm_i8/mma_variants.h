/* NVIDIA's tensor-core GEMMs: their variants, and what the host tells them.
 *
 * Both families give b to the instruction as its rows and a as its columns. Columns come in steps of 8, so a
 * few tokens waste little. */
#ifndef KD_GEMM_I8_MMA_VARIANTS_H
#define KD_GEMM_I8_MMA_VARIANTS_H

#include "gemm_i8/args.h"

/* ---- mma.sync ---- */

/* X(name, tile m, tile n, tile k, warps along m, n and k, stages, summary) */
#define KD_MMA_VARIANTS(X)                                                                        \
    X(mma_decode, 16, 32, 512, 1, 1, 8, 3, "tensor cores, 16 x 32 tiles whose warps share out K") \
    X(mma_64x64, 64, 64, 128, 2, 2, 2, 4, "tensor cores, 64 x 64 tiles")                          \
    X(mma_128x128, 128, 128, 64, 4, 2, 1, 4, "tensor cores, 128 x 128 tiles")

enum kd_mma_form { KD_MMA_ROW_SCALES, KD_MMA_BLOCKS, KD_MMA_BLOCKS_I4 };

enum { KD_MMA_THREADS = 256 };

/* The padding of 16 spreads a column of rows over all banks. Two buffers of block scales follow the stages.
 */
#define KD_MMA_SHARED_BYTES(m, n, k, stages) \
    (((m) + (n)) * (((k) + 16) * (stages) + 2 * (k) / KD_GEMM_BLOCK * 4))

/* ---- wgmma ---- */

/* X(tile m, warpgroups): each warpgroup multiplies 64 rows of b. */
#define KD_WGMMA_DECODE_TILES(X) X(16, 1) X(32, 1) X(48, 1) X(64, 1)
#define KD_WGMMA_PREFILL_TILES(X) \
    X(64, 2) X(96, 2) X(128, 2) X(160, 2) X(192, 2) X(208, 2) X(224, 2) X(256, 2)

enum {
    KD_WGMMA_ROWS = 64,
    KD_WGMMA_K = 128,
    KD_WGMMA_MOST_SPLITS = 8,
    KD_WGMMA_CHUNK = 32, /* rows of c that pass through shared memory together */
    KD_WGMMA_PITCH =
        4 * KD_WGMMA_ROWS + 16, /* bytes per such row: its sums, its scale and zero point, padding */
    KD_WGMMA_BARRIER_BYTES = 256
};

/* Prefill fills the compute unit's 227 KiB. Decode leaves room for more workgroups, also the next kernel's.
 */
#define KD_WGMMA_STAGE_BYTES(m, groups) (((m) + (groups) * KD_WGMMA_ROWS) * KD_WGMMA_K)
#define KD_WGMMA_STAGES(m, groups) \
    (((groups) == 1 ? (m) <= 32 ? 54 : 74 : 192) * 1024 / KD_WGMMA_STAGE_BYTES(m, groups))
#define KD_WGMMA_CHUNK_BYTES(groups) ((groups) == 1 ? 0 : (groups) * 2 * KD_WGMMA_CHUNK * KD_WGMMA_PITCH)
#define KD_WGMMA_SHARED_BYTES(m, groups)                                                           \
    (KD_WGMMA_STAGES(m, groups) * KD_WGMMA_STAGE_BYTES(m, groups) + KD_WGMMA_CHUNK_BYTES(groups) + \
     KD_WGMMA_BARRIER_BYTES)
#define KD_WGMMA_THREADS(groups) ((groups) == 1 ? 128 + 32 : ((groups) + 1) * 128)

/* A cluster takes one unit of work at a time: a tile whose K its workgroups split, or two neighbouring tiles
 * that share their rows of a. */
typedef struct kd_wgmma_args {
    _Alignas(64) uint64_t a_map[16];
    uint64_t b_map[16];
    kd_gemm_work work;
    uint32_t splits, sharers; /* one of them is 1 */
    uint32_t clusters;
    uint32_t units_m, units_n;
    uint32_t band; /* units are taken a band of this many along m at a time, to stay within the L2 */
} kd_wgmma_args;

#endif
