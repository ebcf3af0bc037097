/* gemm_quant in tiles, on MFMA. One stage leaves LDS for more workgroups, and its addresses never change. */
#include "gemm/gpu/quant/tiled.h"
#include "tile/mma_matrix.h"

#define DEFINE(...) KD_FEW_DECODERS(KD_QUANT_TILED_KERNEL, __VA_ARGS__, 1, KD_STATIC_LDS(STAGE_BYTES))
KD_QUANT_MFMA_VARIANTS(DEFINE)
