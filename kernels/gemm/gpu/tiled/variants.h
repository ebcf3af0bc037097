/* The variants of the tiled GEMM. One line makes a kernel compiled, selectable, listed, tested and timed. */
#ifndef KD_GEMM_GPU_TILED_VARIANTS_H
#define KD_GEMM_GPU_TILED_VARIANTS_H

/* X(name, m, n, k, rows, columns, stages, groups, blocked)
 *
 * A workgroup takes m x n of c in steps of k (64 or 128) along K, and a thread rows x columns of that.
 * `groups` workgroups must fit a compute unit, which caps the registers. See kd_tile. */
/* clang-format off */
#define KD_DL_VARIANTS(X)                                     \
    X(dl_32x64,          32,  64, 128, 4,  4, 1, 4, false)    \
    X(dl_64x128,         64, 128,  64, 4,  8, 2, 2, false)    \
    X(dl_128x128,       128, 128,  64, 8,  8, 2, 2, false)    \
    X(dl_32x64_b32,      32,  64,  64, 4,  4, 2, 4, true)     \
    X(dl_128x64_b32,    128,  64,  64, 8,  4, 2, 2, true)

#define KD_MFMA_VARIANTS(X)                                   \
    X(mfma_32x64,        32,  64, 128, 2,  4, 2, 2, false)    \
    X(mfma_64x64,        64,  64, 128, 2,  8, 2, 2, false)    \
    X(mfma_128x128,     128, 128, 128, 4, 16, 1, 2, false)    \
    X(mfma_32x64_b32,    32,  64, 128, 2,  4, 2, 2, true)     \
    X(mfma_64x64_b32,    64,  64, 128, 2,  8, 1, 2, true)     \
    X(mfma_128x128_b32, 128, 128,  64, 4, 16, 1, 2, true)

#define KD_CDNA3_VARIANTS(X)                                  \
    X(mfma_256x128_b32, 256, 128,  64, 8, 16, 1, 2, true)

/* A wave spans the tile's rows, and b skips the LDS. */
#define KD_CDNA4_VARIANTS(X)                                  \
    X(mfma_128x256,     128, 256, 128, 8, 16, 2, 2, false)

#define KD_WMMA_VARIANTS(X)                                   \
    X(wmma_32x64,        32,  64, 128, 2,  8, 2, 2, false)    \
    X(wmma_64x64,        64,  64, 128, 2, 16, 2, 2, false)    \
    X(wmma_128x128,     128, 128,  64, 4, 16, 2, 1, false)    \
    X(wmma_32x64_b32,    32,  64, 128, 2,  8, 2, 2, true)     \
    X(wmma_64x64_b32,    64,  64, 128, 2,  8, 1, 2, true)     \
    X(wmma_128x128_b32, 128, 128, 128, 4, 16, 1, 1, true)
/* clang-format on */

enum { KD_GENERIC_SIDE = 64, KD_GENERIC_THREADS = 256 };

#endif
