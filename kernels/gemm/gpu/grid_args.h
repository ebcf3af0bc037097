/* One launch of a GPU GEMM kernel. Grid y and z run over the first two batch dimensions, and x over tiles and
 * splits; the host cuts a call that does not fit into several launches. */
#ifndef KD_GEMM_GPU_GRID_ARGS_H
#define KD_GEMM_GPU_GRID_ARGS_H

#include "gemm/args.h"

enum {
    KD_GEMM_CHUNK = 16, /* bytes in the widest load */
    KD_GENERIC_SIDE = 64,
    KD_GENERIC_THREADS = 256,
    KD_JOIN_THREADS = 256
};

/* Where the workgroups of a split K leave their sums: [batch][split][m][pitch]. They are int32, or with
 * block scales fp32. With a zero point, the sums of b's rows follow as [batch][split][pitch]. The pitch is n
 * rounded up to a quad. */
typedef struct kd_partials {
    KD_GLOBAL int32_t *sums; /* NULL if K is not split */
    uint32_t splits, pitch;
} kd_partials;

typedef struct kd_gemm_grid_args {
    kd_partials partials;
    uint32_t tiles_m, tiles_n;
    int32_t split_length; /* the part of K that each split takes, in whole steps of the main loop */
    int32_t
        stores_quads; /* four neighbours in a row of c or the residual are one aligned access; beta is 0 */
    kd_gemm_work
        work; /* both batch dimensions have a size; the rows of a, and of b, start within 2^31 elements */
} kd_gemm_grid_args;

#endif
