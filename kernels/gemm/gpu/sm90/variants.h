/* The variants of the GEMM on wgmma, and what their launcher tells them. */
#ifndef KD_GEMM_GPU_SM90_VARIANTS_H
#define KD_GEMM_GPU_SM90_VARIANTS_H

#include "gemm/gpu/grid_args.h"
#include "gemm/gpu/sm90/stream_k.h"

/* X(tile m, consumer warpgroups), rising in m. Each consumer multiplies 64 rows of b. */
/* clang-format off */
#define KD_WGMMA_DECODE_TILES(X) \
    X(16, 1) X(16, 2) X(32, 1) X(32, 2) X(48, 1) X(48, 2) X(64, 1) X(64, 2)
#define KD_WGMMA_PREFILL_TILES(X) KD_WGMMA_DECODE_TILES(X)               \
    X( 80, 2) X( 96, 1) X( 96, 2) X(112, 2) X(128, 1) X(128, 2) X(144, 2) \
    X(160, 2) X(176, 2) X(192, 2) X(208, 2) X(224, 2) X(240, 2) X(256, 2)
/* clang-format on */
#define KD_WGMMA_BLOCK_DECODE_TILES(X) X(8, 1) X(16, 1) X(32, 1)
#define KD_WGMMA_BLOCK_PREFILL_TILES(X) X(64, 2)

enum {
    KD_WGMMA_ROWS = 64,
    KD_WGMMA_WARP_ROWS = 16,
    KD_WGMMA_MARK_BYTES = 128, /* a cache line */
    KD_WGMMA_TALLEST = 256,    /* that the instruction takes */
    KD_WGMMA_K = 128,          /* tile_k */
    KD_WGMMA_BLOCKS = KD_WGMMA_K / KD_GEMM_BLOCK,
    KD_WGMMA_PREFETCH_STEPS = 4,
    KD_WGMMA_MOST_SPLITS = 8,
    KD_WGMMA_BUFFERS = 2, /* between the consumers and the epilogue warps */
    KD_WGMMA_WINDOW = 32, /* blocks whose scales travel together */
    KD_WGMMA_SCALE_PITCH = KD_WGMMA_WINDOW + 4
};

#define KD_WGMMA_THREADS(consumers) (((consumers) + 1) * 128)
/* The most workgroups that share a compute unit. */
#define KD_WGMMA_RESIDENT(m, consumers, blocked) \
    ((consumers) > 1 ? ((blocked) || (m) > 32 ? 1 : 2) : (m) > ((blocked) ? 8 : 64) ? 2 : 3)
/* What a warp leaves in the workspace under stream-K. */
#define KD_WGMMA_WARP_PARTIAL_BYTES(m) (KD_WGMMA_MARK_BYTES + 4 * KD_WGMMA_WARP_ROWS * (m))
/* Bytes per row of the epilogue buffer; the padding spreads a column over the banks. */
#define KD_WGMMA_PITCH(consumers) (4 * (consumers) * KD_WGMMA_ROWS + 16)
/* Its rows: half a tile, or more where registers cannot hold the other half. */
#define KD_WGMMA_BUFFER_ROWS(m) ((m) > 224 ? (m) - 104 : (m) / 2)

typedef struct kd_wgmma_row_operands {
    _Alignas(8) float a_scale;
    int32_t a_zero;
} kd_wgmma_row_operands;

/* A tile's epilogue operands, in shared memory. */
typedef struct kd_wgmma_operands {
    float b_scale[2 * KD_WGMMA_ROWS], bias[2 * KD_WGMMA_ROWS];
    int32_t b_sum[2 * KD_WGMMA_ROWS];
    kd_wgmma_row_operands row[KD_WGMMA_TALLEST];
    _Alignas(16) uint8_t has_wide_zero[4]; /* by warp that loaded them: some zero point does not fit i8 */
} kd_wgmma_operands;

/* A cluster takes one unit of work at a time: a tile, or two neighbouring tiles whose rows of a are
 * multicast. Its workgroups may also split K. Shared memory holds the stages, the buffers, the operands and
 * the barriers. */
typedef struct kd_wgmma_args {
    _Alignas(64) uint64_t a_descriptor[16];
    uint64_t b_descriptor[16];
    uint32_t splits, multicast; /* the latter is 1, or 2 neighbours in the cluster */
    uint32_t clusters, steps;
    uint32_t units_m, units_n;
    uint32_t whole_units; /* before those of stream-K */
    kd_stream_k stream_k;
    KD_GLOBAL char *workspace;
    uint32_t band;           /* see kd_rasterize */
    uint32_t a_box_rows;     /* that each workgroup loads; other rows hold anything, and are not written */
    uint32_t overlap_steps;  /* of the next mainloop, during which a tile is written out */
    uint32_t row_clocks;     /* that the epilogue warps spend on a row of c, at least */
    uint32_t first_wave;     /* the workgroups that may start before the previous kernel ends */
    uint32_t stagger;        /* steps between the starts of neighbouring units; see start_of */
    uint32_t evicts_b_first; /* from the L2 */
    uint32_t stages, operands_at, barriers_at;
    kd_gemm_grid_args grid;
} kd_wgmma_args;

#endif
