/* The variants of gemm_quant on GPUs. */
#ifndef KD_GEMM_GPU_QUANT_VARIANTS_H
#define KD_GEMM_GPU_QUANT_VARIANTS_H

#include "formats/decoders.h"
#include "tile/shape.h"

/* A GEMV's wave takes some rows of weights, with `lanes` lanes along K on each. The waves of a workgroup take
 * other rows, or other steps along K of the same. */
enum { KD_GEMV_THREADS = 256, KD_DL_GEMV_LANES = 16, KD_MMA_GEMV_LANES = 4 };

/* For one token, a lane of a wide wave takes one row, so that eight waves fit a SIMD. */
#define KD_GEMV_LANE_ROWS(wave, m, rows) ((wave) == 64 && (m) == 1 ? 1 : (rows))

/* X(m, decoders, rows of weights to a lane, groups), rising in m. `groups` workgroups must fit a compute
 * unit. They are given for AMD, and then for NVIDIA. */
/* clang-format off */
#define KD_QUANT_DL_GEMV_VARIANTS(X)   \
    X(1, KD_OWN_DECODERS, 2, 8, 4)     \
    X(2, KD_FEW_DECODERS, 2, 3, 3)     \
    X(4, KD_FEW_DECODERS, 2, 3, 2)     \
    X(8, KD_FEW_DECODERS, 4, 2, 1)

/* On the tensor cores: X(name, rows of weights to a lane, decoders), each with entries X(decoder, name, m, rows). */
#define KD_QUANT_MMA_GEMV_VARIANTS(X) X(mma_gemv_16, 2, KD_FEW_DECODERS) X(mma_gemv_32, 4, KD_TUNED_DECODERS)
#define KD_QUANT_MMA_GEMV_ENTRIES(X, name, rows, decoders) decoders(X, name, 8, rows) decoders(X, name, 16, rows)

/* X(name, m, n, k, rows, columns, groups), as for gemm_i8's tiles. */
#define KD_QUANT_DL_VARIANTS(X)                 \
    X(dl_32x64,      32,  64, 128, 4,  4, 4)    \
    X(dl_64x64,      64,  64,  64, 8,  4, 4)    \
    X(dl_128x64,    128,  64,  64, 8,  4, 2)

#define KD_QUANT_MFMA_VARIANTS(X)               \
    X(mfma_32x64,    32,  64, 128, 2,  4, 2)    \
    X(mfma_128x64,  128,  64,  64, 4,  8, 2)

#define KD_QUANT_CDNA3_VARIANTS(X)              \
    X(mfma_256x128, 256, 128,  64, 8, 16, 2)

#define KD_QUANT_WMMA_VARIANTS(X)               \
    X(wmma_32x64,    32,  64, 128, 2,  8, 2)    \
    X(wmma_128x128, 128, 128, 128, 4, 16, 1)

#define KD_QUANT_MMA_VARIANTS(X)                \
    X(mma_16x64,     16,  64, 128, 2,  4, 5)    \
    X(mma_32x64,     32,  64, 128, 4,  4, 4)    \
    X(mma_64x64,     64,  64, 128, 4,  8, 3)    \
    X(mma_128x128,  128, 128, 128, 4, 16, 1)

/* With precision=bf16 on wgmma: X(name, m, groups, decoders). A choice among formats in the mainloop would
 * make it wait for its MMAs. */
#define KD_QUANT_BF16_VARIANTS(X)               \
    X(bf16_16x128,   16, 2, KD_TUNED_DECODERS)  \
    X(bf16_64x128,   64, 2, KD_TUNED_DECODERS)  \
    X(bf16_128x128, 128, 1, KD_OWN_DECODERS)
/* clang-format on */

enum { KD_BF16_TILE_N = 128, KD_BF16_TILE_K = 128, KD_BF16_THREADS = 256, KD_BF16_STAGES = 3 };
#define KD_BF16_STAGE_BYTES(m) ((m) * KD_BF16_TILE_K * 2)
#define KD_TUNED_FORMAT_NAMES "q8_0, q4_0, q4_k, q5_k, q6_k, iq4_xs, mxfp4 or u4_128"

/* A stage of a tile has the codes of tile/lds.h, and then planes of floats, each [block][row]. The rows of a
 * have a scale, and with minimums their scaled sums. Those of the weights have their scales and minimums. */
#define KD_QUANT_PARTS(traits) ((traits) & KD_HALVES ? 2 : 1)
#define KD_QUANT_A_PLANES(traits) (1 + ((traits) & KD_MINIMUM ? KD_QUANT_PARTS(traits) : 0))
#define KD_QUANT_B_PLANES(traits) (KD_QUANT_PARTS(traits) * ((traits) & KD_MINIMUM ? 2 : 1))
#define KD_QUANT_STAGE_BYTES(m, n, k, traits) \
    (((m) + (n)) * (k) +                      \
     ((m) * KD_QUANT_A_PLANES(traits) + (n) * KD_QUANT_B_PLANES(traits)) * ((k) / KD_MMA_K) * 4)

/* The tuned formats whose groups take the most registers. */
#define KD_IS_WIDE(decoder)                                                                \
    (KD_DECODER_##decoder == KD_DECODER_q8_0 || KD_DECODER_##decoder == KD_DECODER_q5_k || \
     KD_DECODER_##decoder == KD_DECODER_q6_k)

#endif
