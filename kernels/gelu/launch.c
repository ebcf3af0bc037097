/* The kernels of gelu and gelu_backward. */
#include "rows/launch.h"
#include "gelu/args.h"

static const kd_row_op op = {sizeof(kd_gelu_work), KD_PASSES_MAP};

KD_DECLARE_CPU_CODE(kd_cpu_row_kernel, kd_gelu_rows);

#define GPU(...) KD_GPU_ROWS(op, "gelu_apply", gelu, 1, "", __VA_ARGS__)

static const kd_kernel kernels[] = {KD_CPU_ROWS(op, kd_gelu_rows),
                                    KD_GPU_ROWS_GENERIC(op, "gelu_apply", gelu, KD_SLICE),
                                    KD_GELU_VARIANTS(GPU)};
KD_KERNEL_LIST(kd_gelu_kernels, kernels);
KD_KERNEL_LIST(kd_gelu_backward_kernels, kernels);
