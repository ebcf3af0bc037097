/* The tiled dot4 kernels, for every GPU. */
#include "gemm/gpu/tiled/dl_engine.h"
#include "gemm/gpu/tiled/kernel.h"

KD_DL_VARIANTS(KD_TILED)
