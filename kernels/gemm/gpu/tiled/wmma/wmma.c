/* The matrix-core kernels of RDNA. */
#include "gemm/gpu/tiled/matrix_engine.h"
#include "gemm/gpu/tiled/kernel.h"

KD_WMMA_VARIANTS(KD_TILED)
