/* The kernels of reduce. */
#include "reduce/args.h"
#include "rows/launch_staged.h"

static const kd_row_op op = {sizeof(kd_reduce_work), KD_PASSES_REDUCE};

KD_DECLARE_CPU_CODE(kd_cpu_row_kernel, kd_reduce_rows);

#define GPU(...) KD_GPU_ROWS(op, "reduce_apply", reduce, 2, "", __VA_ARGS__)

static const kd_kernel sweeps[] = {KD_REDUCE_SWEEPS(GPU)};
static const kd_staged_depth depths[] = {KD_REDUCE_STAGED_DEPTHS(KD_STAGED_DEPTH)};
static const kd_staged_op staged = {&op, sweeps, depths, KD_COUNT(depths)};

#define WHOLE(name, depth, loops) KD_STAGED_ENTRIES("reduce_staged", "reduce_staged_" #name)

static const kd_kernel kernels[] = {
    KD_CPU_ROWS_AND_SPLITS(op, kd_reduce_rows), KD_GPU_ROWS_GENERIC(op, "reduce_apply", reduce, KD_SLICE),
    KD_REDUCE_VARIANTS(GPU)
        KD_GPU_STAGED(staged, "reduce_apply", "reduce_staged", "reduce", "", KD_REDUCE_STAGED_DEPTHS(WHOLE))};
KD_KERNEL_LIST(kd_reduce_kernels, kernels);
