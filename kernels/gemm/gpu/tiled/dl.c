/* The tiled kernels on the dot4 instruction, for every GPU. "dl" is Composable Kernel's word for those. */
#include "gemm/gpu/tiled/kernel.h"
#include "tile/mma_dot4.h"

KD_DL_VARIANTS(KD_TILED)
