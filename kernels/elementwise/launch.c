/* The kernels of elementwise. */
#include "rows/launch.h"
#include "elementwise/args.h"

static const kd_row_op op = {sizeof(kd_elementwise_work), KD_PASSES_MAP, .has_codes = true};

KD_DECLARE_CPU_CODE(kd_cpu_row_kernel, kd_elementwise_rows);

#define GPU(...) KD_GPU_ROWS(op, "elementwise_apply", elementwise, 1, "; aligned with q", __VA_ARGS__)

static const kd_kernel kernels[] = {KD_CPU_ROWS(op, kd_elementwise_rows),
                                    KD_GPU_ROWS_GENERIC(op, "elementwise_apply", elementwise, 2),
                                    KD_ELEMENTWISE_VARIANTS(GPU)};
KD_KERNEL_LIST(kd_elementwise_kernels, kernels);
