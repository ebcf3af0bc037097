/* The matrix-core kernels of RDNA. */
#include "gemm_i8/matrix_engine.h"
#include "gemm_i8/tiled.h"

KD_WMMA_VARIANTS(KD_TILED)
