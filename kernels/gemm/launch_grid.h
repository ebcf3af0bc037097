/* Launches GEMM kernels that take kd_gemm_grid_args, and joins the sums of a split K. */
#ifndef KD_GEMM_LAUNCH_GRID_H
#define KD_GEMM_LAUNCH_GRID_H

#include "gemm/gpu/grid_args.h"
#include "kernel.h"

/* A tiled kernel adds its blocks one after another in fp32. With more than these 640, equal blocks round the
 * same way often enough to exceed the error bound, so a longer K must be split. */
enum { KD_LONGEST_BLOCKED_SUM = 20480 };

/* The parameter of a kernel that can split K, and the entry that it then needs beside its own. */
extern const kd_param_info kd_split_k_param;
#define KD_JOIN_ENTRY {"gemm_split_k", "gemm_i8_join"}

typedef struct kd_gemm_tiling {
    int m, n, depth; /* a workgroup's tile of c, and its step along K */
    int threads;
    int split_k; /* at least 1; fewer splits are made where K has too few steps */
    int entry, join_entry;
    bool in_bands;      /* rather than ask for too much workspace, take m in several launches */
    bool one_tile_high; /* the kernel knows no tiles along m */
} kd_gemm_tiling;

/* The workspace for the partial sums, which is none unless K does get split. */
uint64_t kd_split_k_bytes(const kd_gemm_tiling *tiling, const kd_problem *problem);

/* Covers the work with tiles: in one launch unless it is too large for a grid, plus the join if K is
 * split. */
kd_status kd_launch_tiles(const kd_job *job, const kd_gemm_tiling *tiling, const kd_gemm_work *work);

/* The arguments for one grid, for kernels that are launched in another way. The work must have at most two
 * batch dimensions, each below 65536. */
kd_gemm_grid_args kd_gemm_grid_args_of(const kd_job *job, const kd_gemm_tiling *tiling,
                                       const kd_gemm_work *work);

#endif
