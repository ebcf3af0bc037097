/* The matrix-core kernels of CDNA. */
#include "gemm/gpu/tiled/matrix_engine.h"
#include "gemm/gpu/tiled/kernel.h"

KD_MFMA_VARIANTS(KD_TILED)
