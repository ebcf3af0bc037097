/* gemm_quant in tiles, on MFMA. */
#include "gemm/gpu/quant/tiled.h"
#include "tile/mma_matrix.h"

KD_QUANT_MFMA_VARIANTS(KD_QUANT_TILED)
