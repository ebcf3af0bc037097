/* The tiled kernels on CDNA's matrix cores. */
#include "gemm/gpu/tiled/kernel.h"
#include "tile/mma_matrix.h"

KD_MFMA_VARIANTS(KD_TILED)
