/* The tiled kernels on CDNA's matrix cores. */
#include "gemm/gpu/tiled/fused.h"
#include "tile/mma_matrix.h"

KD_MFMA_VARIANTS(KD_FUSED_TILED)
