/* The variants of the GPU GEMM. One line makes a kernel compiled, selectable, listed, tested and timed. */
#ifndef KD_GEMM_GPU_TILED_VARIANTS_H
#define KD_GEMM_GPU_TILED_VARIANTS_H

/* X(name, m, n, depth, rows, columns, buffers, groups, blocked)
 *
 * A workgroup takes m x n of c in steps of `depth` (64 or 128) along K, and a thread rows x columns of that.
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

#define KD_WMMA_VARIANTS(X)                                   \
    X(wmma_32x64,        32,  64, 128, 2,  8, 2, 2, false)    \
    X(wmma_64x64,        64,  64, 128, 2, 16, 2, 2, false)    \
    X(wmma_128x128,     128, 128,  64, 4, 16, 2, 1, false)    \
    X(wmma_32x64_b32,    32,  64, 128, 2,  8, 2, 2, true)     \
    X(wmma_64x64_b32,    64,  64, 128, 2,  8, 1, 2, true)     \
    X(wmma_128x128_b32, 128, 128,  64, 4, 16, 1, 1, true)

/* The entries of dl_gemv: X(m, weights, lanes, teams, unroll, groups), rising in m. The a of 16 rows for i4
 * would take over half of the LDS; those calls are bound by arithmetic, and take two launches.
 *
 * `lanes` threads run along K, each with `unroll` loads of KD_GEMV_ROWS rows of b in flight. A workgroup has
 * `teams` of those, which share what they read of a. */
#define KD_GEMV_VARIANTS(X)         \
    X( 1, row,    128, 1, 2, 8)     \
    X( 1, b32,     64, 1, 4, 8)     \
    X( 1, b32_i4,  64, 1, 2, 8)     \
    X( 4, row,     64, 4, 2, 2)     \
    X( 4, b32,     64, 4, 2, 2)     \
    X( 4, b32_i4,  64, 4, 1, 2)     \
    X( 8, row,     64, 4, 2, 2)     \
    X( 8, b32,     64, 4, 2, 2)     \
    X( 8, b32_i4,  64, 4, 1, 2)     \
    X(16, row,     64, 4, 1, 2)     \
    X(16, b32,     64, 4, 1, 2)
/* clang-format on */

#define KD_TILE_THREADS(m, n, rows, columns) ((m) * (n) / ((rows) * (columns)))

enum { KD_GEMV_ROWS = 4, KD_GEMV_MAX_M = 16 };

/* i8 with one scale to a row, or with block scales; i4 with block scales. */
enum kd_gemv_weights { KD_GEMV_row, KD_GEMV_b32, KD_GEMV_b32_i4 };

#endif
