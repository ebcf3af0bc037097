/* The matrix-core kernels of CDNA. */
#include "gemm_i8/matrix_engine.h"
#include "gemm_i8/tiled.h"

KD_MFMA_VARIANTS(KD_TILED)
