/* The entries of dl_gemv. */
#ifndef KD_GEMM_GPU_GEMV_VARIANTS_H
#define KD_GEMM_GPU_GEMV_VARIANTS_H

/* X(m, mode, format, lanes, teams, unroll, groups), rising in m. For i4, 16 rows of a would take over half
 * of the LDS; those calls are bound by arithmetic, and take two launches.
 *
 * `lanes` threads run along K, each with `unroll` loads of KD_GEMV_ROWS rows of b in flight. A workgroup has
 * `teams` of those, which share a through LDS. `groups` workgroups must fit a compute unit. */
/* clang-format off */
#define KD_GEMV_VARIANTS(X)         \
    X( 1, row,  i8, 128, 1, 2, 8)   \
    X( 1, zero, i8, 128, 1, 2, 8)   \
    X( 1, b32,  i8,  64, 1, 4, 8)   \
    X( 1, b32,  i4,  64, 1, 2, 8)   \
    X( 4, row,  i8,  64, 4, 2, 2)   \
    X( 4, zero, i8,  64, 4, 2, 2)   \
    X( 4, b32,  i8,  64, 4, 2, 2)   \
    X( 4, b32,  i4,  64, 4, 1, 2)   \
    X( 8, row,  i8,  64, 4, 2, 2)   \
    X( 8, zero, i8,  64, 4, 2, 2)   \
    X( 8, b32,  i8,  64, 4, 2, 2)   \
    X( 8, b32,  i4,  64, 4, 1, 2)   \
    X(16, row,  i8,  64, 4, 1, 2)   \
    X(16, zero, i8,  64, 4, 1, 2)   \
    X(16, b32,  i8,  64, 4, 1, 2)
/* clang-format on */

enum { KD_GEMV_ROWS = 4, KD_GEMV_MAX_M = 16 };

#endif
