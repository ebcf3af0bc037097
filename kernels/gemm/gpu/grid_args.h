/* One launch of a gemm_i8 kernel on a GPU. Grid y and z run over the first two batch dimensions, and x over
 * tiles and splits; the launcher cuts a call that does not fit into several launches. */
#ifndef KD_GEMM_GPU_GRID_ARGS_H
#define KD_GEMM_GPU_GRID_ARGS_H

#include "gemm/args.h"
#include "tile/shape.h"

enum { KD_REDUCE_THREADS = 256 };

_Static_assert(KD_GEMM_BLOCK - KD_MMA_K == 0, "an MMA must span one block");

/* What becomes of the accumulators, for kernels that are compiled for each case: scales by row, those and a
 * zero point, or scales by block. */
enum kd_gemm_mode { KD_MODE_row, KD_MODE_zero, KD_MODE_b32, KD_MODE_COUNT };

/* Where split K leaves its accumulators: [batch][split][m][pitch] of int32, or with block scales of fp32.
 * With a zero point, the sums of b's rows follow as [batch][split][pitch]. The pitch is n in whole vec4. */
typedef struct kd_partials {
    KD_GLOBAL int32_t *data; /* NULL if K is not split */
    uint32_t splits, pitch;
} kd_partials;

/* Both batch dimensions of the work have a size. The rows of a, and of b, start within 2^31 elements. */
typedef struct kd_gemm_grid_args {
    kd_partials partials;
    uint32_t tiles_m, tiles_n;
    int32_t split_length;  /* the part of K that each split takes, in whole steps of the mainloop */
    int32_t stores_vec4;   /* a vec4 of c or of the residual is one aligned access, and beta is 0 */
    uint32_t k_waves_log2; /* the waves of a workgroup that share their K, in gemm_quant's GEMVs */
    kd_gemm_work work;
} kd_gemm_grid_args;

#endif
