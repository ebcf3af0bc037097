/* The tiled kernels on RDNA's matrix cores. */
#include "gemm/gpu/tiled/kernel.h"
#include "tile/mma_matrix.h"

KD_WMMA_VARIANTS(KD_TILED)
