/* gemm_quant in tiles, on WMMA. */
#include "gemm/gpu/quant/tiled.h"
#include "tile/mma_matrix.h"

KD_QUANT_WMMA_VARIANTS(KD_QUANT_TILED) // NOLINT(bugprone-branch-clone): the larger side of a square tile
