#include "indexed/args.h"
#include "rows/cpu_patches.h"

KD_PATCH_KERNELS(kernels, kd_indexed_patches, kd_indexed_work, false);
KD_KERNEL_LIST(kd_gather_cpu_kernels, kernels);
KD_KERNEL_LIST(kd_scatter_cpu_kernels, kernels);
