#include "norm/args.h"
#include "rows/cpu_patches.h"

KD_PATCH_KERNELS(kernels, kd_norm_patches, kd_norm_work, true);
KD_KERNEL_LIST(kd_norm_cpu_kernels, kernels);
