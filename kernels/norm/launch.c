/* The kernels of norm. */
#include "rows/launch.h"
#include "norm/args.h"

static const kd_row_op op = {sizeof(kd_norm_work), KD_PASSES_NORMALIZE, .has_codes = true,
                             .one_row_tiles = true};

KD_DECLARE_CPU_CODE(kd_cpu_row_kernel, kd_norm_rows);

#define GPU(...) KD_GPU_ROWS(op, "norm_apply", norm, 2, "; aligned with q", __VA_ARGS__)

static const kd_kernel kernels[] = {KD_CPU_ROWS(op, kd_norm_rows),
                                    KD_GPU_ROWS_GENERIC(op, "norm_apply", norm, 2), KD_NORM_VARIANTS(GPU)};
KD_KERNEL_LIST(kd_norm_kernels, kernels);
