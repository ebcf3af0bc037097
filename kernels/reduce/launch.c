/* The kernels of reduce. */
#include "rows/launch.h"
#include "reduce/args.h"

static const kd_row_op op = {sizeof(kd_reduce_work), KD_PASSES_REDUCE};

KD_DECLARE_CPU_CODE(kd_cpu_row_kernel, kd_reduce_rows);

#define GPU(...) KD_GPU_ROWS(op, "reduce_apply", reduce, 2, "", __VA_ARGS__)

static const kd_kernel kernels[] = {KD_CPU_ROWS_AND_SPLITS(op, kd_reduce_rows),
                                    KD_GPU_ROWS_GENERIC(op, "reduce_apply", reduce, KD_SLICE),
                                    KD_REDUCE_VARIANTS(GPU)};
KD_KERNEL_LIST(kd_reduce_kernels, kernels);
