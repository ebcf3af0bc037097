/* gemm_experts and gemm_glu in tiles, on NVIDIA's tensor cores. */
#include "gemm/gpu/experts/tiled.h"
#include "tile/mma_ldmatrix.h"

/* Each wave has all the rows, so it can leave out the lower ones, an MMA's 16 at a time. */
#define DEFINE(name, m, n, k, rows, ...)                                                            \
    _Static_assert((m) == 8 * (rows), "a wave must span the tile's rows");                          \
    KD_EXPERT_I8_TILED(name, m, n, k, rows, __VA_ARGS__)                                            \
    KD_FEW_DECODERS(KD_EXPERT_TILED_KERNEL, (m) / KD_MMA_SIDE, name, m, n, k, rows, __VA_ARGS__, 2, \
                    KD_LOCAL char *lds = kd_dynamic_shared)
KD_EXPERT_MMA_VARIANTS(DEFINE)
