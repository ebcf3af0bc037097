/* The GPU kernels of gemm_experts and gemm_glu: their variants, and the arguments of one launch. */
#ifndef KD_GEMM_GPU_EXPERTS_VARIANTS_H
#define KD_GEMM_GPU_EXPERTS_VARIANTS_H

#include "gemm/experts.h"
#include "gemm/gpu/quant/variants.h"
#include "tile/groups.h"

/* Rows of weights to a lane, in gemm_experts' GEMVs. */
enum { KD_EXPERT_GEMV_ROWS = 2 };

/* gemm_glu's GEMVs: X(name, threads, rows of weights to a lane, groups that must fit a compute unit). */
/* clang-format off */
#define KD_GLU_GEMV_VARIANTS(X) \
    X(dl_gemv,     256, 4, 3)   \
    X(dl_gemv_512, 512, 2, 2)

/* The tiles of both: X(name, m, n, k, rows, columns, groups), as for gemm_quant. */
#define KD_EXPERT_DL_VARIANTS(X)                \
    X(dl_32x64,      32,  64, 128, 4,  4, 4)    \
    X(dl_64x64,      64,  64,  64, 8,  4, 4)

#define KD_EXPERT_MFMA_VARIANTS(X)              \
    X(mfma_32x64,    32,  64, 128, 2,  4, 2)    \
    X(mfma_64x128,   64, 128,  64, 4,  8, 2)

#define KD_EXPERT_WMMA_VARIANTS(X)              \
    X(wmma_32x64,    32,  64, 128, 2,  8, 2)    \
    X(wmma_128x128, 128, 128, 128, 4, 16, 1)

#define KD_EXPERT_MMA_VARIANTS(X)               \
    X(mma_64x128,    64, 128, 128, 8,  4, 2)

#define KD_EXPERT_BF16_VARIANTS(X)              \
    X(bf16_16x128,   16, 2)                     \
    X(bf16_64x128,   64, 2)                     \
    X(bf16_128x128, 128, 1)
/* clang-format on */

/* The wgmma kernel for KD_I8_ROWS. Its tile is tall enough for an expert that gets 128 tokens on average. */
enum { KD_I8_TILE_M = 160, KD_I8_TILE_N = 256, KD_I8_TILE_K = 128, KD_I8_STAGES = 4, KD_I8_THREADS = 384 };

/* What the epilogue needs of a row of that tile. */
typedef struct kd_tile_row {
    _Alignas(16) int64_t offset; /* in the products */
    float a_scale;
} kd_tile_row;

/* Shared memory holds the stages, the rows of two tiles, and the barriers. */
enum {
    KD_I8_STAGE_BYTES = (KD_I8_TILE_M + KD_I8_TILE_N) * KD_I8_TILE_K,
    KD_I8_ROWS_AT = KD_I8_STAGES * KD_I8_STAGE_BYTES,
    KD_I8_BARRIERS_AT = KD_I8_ROWS_AT + sizeof(kd_tile_row[2][KD_I8_TILE_M]),
    KD_I8_SHARED_BYTES = KD_I8_BARRIERS_AT + 16 * KD_I8_STAGES
};

/* A tile's sums pass through the memory of its stages. */
#define KD_EXPERT_LDS_BYTES(m, n, stage_bytes) ((stage_bytes) > 4 * (m) * (n) ? (stage_bytes) : 4 * (m) * (n))

enum { KD_GROUPING_THREADS = 512, KD_MIXING_THREADS = 128 };

/* Grid x runs along n, y over the slots unless they are mixed, and z over the tokens. Of the waves that share
 * their rows of weights, neighbours take other steps along K, and the rest other slots. */
typedef struct kd_expert_gemv_args {
    uint32_t k_waves_log2, slot_waves_log2;
    uint32_t prefetch_bytes[KD_PLANES]; /* of each row */
    kd_experts_work work;
} kd_expert_gemv_args;

/* A launch has at most 2^16 tokens, so that a pair fits a word of the table. */
enum { KD_SLOT_BITS = 16 };

typedef struct kd_expert_tile_args {
    kd_group_table table; /* of pairs by expert; absent without ids */
    uint32_t tile_m, tiles_m, tiles_n;
    uint32_t workgroups;   /* of a persistent kernel */
    kd_pair_rows products; /* where the tiles go: c, or the workspace if they are yet to be mixed */
    kd_experts_work work;
} kd_expert_tile_args;

#endif
