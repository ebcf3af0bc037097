#include "ops/cpu_patches.h"
#include "rope/args.h"

KD_PATCH_KERNELS(kernels, kd_rope_patches, kd_rope_work, false);
KD_KERNEL_LIST(kd_rope_cpu_kernels, kernels);
