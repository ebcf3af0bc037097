#include "elementwise/args.h"
#include "rows/cpu_patches.h"

KD_PATCH_KERNELS(kernels, kd_elementwise_patches, kd_elementwise_work, false);
KD_KERNEL_LIST(kd_elementwise_cpu_kernels, kernels);
