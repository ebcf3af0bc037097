/* The kernels of rope. */
#include "rows/launch.h"
#include "rope/args.h"

static const kd_row_op op = {sizeof(kd_rope_work), KD_PASSES_MAP, .one_row_tiles = true};

KD_DECLARE_CPU_CODE(kd_cpu_row_kernel, kd_rope_rows);

static const kd_kernel kernels[] = {KD_CPU_ROWS(op, kd_rope_rows),
                                    KD_GPU_ROWS_GENERIC(op, "rope_turn", turn, 1)};
KD_KERNEL_LIST(kd_rope_kernels, kernels);
