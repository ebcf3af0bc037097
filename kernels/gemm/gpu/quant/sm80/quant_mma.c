/* gemm_quant in tiles, on NVIDIA's tensor cores. Scaling bounds it, and not the MMA; so it uses mma.sync on
 * sm_90 too, which unlike wgmma can start each block's sums from KD_MAGIC for nothing. */
#include "gemm/gpu/quant/tiled.h"
#include "tile/mma_ldmatrix.h"

#define DEFINE(...) \
    KD_FEW_DECODERS(KD_QUANT_TILED_KERNEL, __VA_ARGS__, 2, KD_LOCAL char *lds = kd_dynamic_shared)
KD_QUANT_MMA_VARIANTS(DEFINE) // NOLINT(bugprone-branch-clone): the larger side of a square tile
