#include "rope/args.h"
#include "rows/cpu_patches.h"

KD_PATCH_KERNELS(kernels, kd_rope_patches, kd_rope_work, false);
KD_KERNEL_LIST(kd_rope_cpu_kernels, kernels);
