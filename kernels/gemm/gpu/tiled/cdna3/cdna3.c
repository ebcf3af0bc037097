/* The tile that block scales need from CDNA3 on, where a smaller one waits for the LDS. */
#include "gemm/gpu/tiled/fused.h"
#include "tile/mma_matrix.h"

KD_CDNA3_VARIANTS(KD_FUSED_TILED)
