/* gemm_experts and gemm_glu in tiles, on WMMA. */
#include "gemm/gpu/experts/tiled.h"
#include "tile/mma_matrix.h"

KD_EXPERT_WMMA_VARIANTS(KD_EXPERT_TILED) // NOLINT(bugprone-branch-clone): the larger side of a square tile
