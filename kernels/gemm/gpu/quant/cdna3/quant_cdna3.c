/* gemm_quant in the tile that it needs from CDNA3 on, where a smaller one waits for the LDS. */
#include "gemm/gpu/quant/tiled.h"
#include "tile/mma_matrix.h"

KD_QUANT_CDNA3_VARIANTS(KD_QUANT_TILED)
