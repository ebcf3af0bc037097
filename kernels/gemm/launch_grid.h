/* Launches the kernels that take kd_gemm_grid_args, and the split-K reduction after them. */
#ifndef KD_GEMM_LAUNCH_GRID_H
#define KD_GEMM_LAUNCH_GRID_H

#include "gemm/gpu/grid_args.h"
#include "kernel.h"

/* A tiled kernel adds its blocks one after another in fp32. With more than these 640, equal blocks round the
 * same way often enough to exceed the error bound, so a longer K must be split. */
enum { KD_LONGEST_BLOCKED_SUM = 20480 };

/* The parameter of a kernel that splits K through the workspace, and the entries that its list opens with:
 * one for each mode. */
extern const kd_param_info kd_split_k_param;
#define KD_REDUCE_ENTRY(mode) {"gemm_split_k", "gemm_i8_reduce_" #mode}
#define KD_REDUCE_ENTRIES KD_REDUCE_ENTRY(row), KD_REDUCE_ENTRY(zero), KD_REDUCE_ENTRY(b32)

enum kd_gemm_mode kd_mode_of(const kd_gemm_work *work);

typedef struct kd_gemm_tiling {
    int m, n, k; /* a workgroup's tile of c, and its step along K */
    int threads;
    int split_k; /* at least 1; fewer splits are made where K has too few steps */
    int entry;
    int k_waves_log2;
    uint32_t shared_bytes; /* as in kd_grid */
    bool has_zero_point;
    bool in_bands;      /* rather than ask for too much workspace, take m in several launches */
    bool one_tile_high; /* the kernel knows no tiles along m */
} kd_gemm_tiling;

/* The workspace for kd_partials, which is none unless K does get split. */
uint64_t kd_split_k_bytes(const kd_gemm_tiling *tiling, const kd_problem *problem);

/* Covers the work with tiles, in one launch unless it is too large for a grid. */
kd_status kd_launch_tiles(const kd_job *job, const kd_gemm_tiling *tiling, const kd_gemm_work *work);

/* The arguments for one grid, for kernels that are launched in another way. The work must have at most two
 * batch dimensions, each below 65536. */
kd_gemm_grid_args kd_gemm_grid_args_of(const kd_job *job, const kd_gemm_tiling *tiling,
                                       const kd_gemm_work *work);

/* What all kernels on NVIDIA's tensor cores ask. */
#define KD_TENSOR_CORE_CONSTRAINTS "layout=aligned, dtype=i8, k > 0, a_zero only with b_sum and row scales"
const char *kd_decline_on_tensor_cores(const int64_t *key);

#endif
