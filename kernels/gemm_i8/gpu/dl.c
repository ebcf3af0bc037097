/* The tiled dot4 kernels, for every GPU. */
#include "gemm_i8/dl_engine.h"
#include "gemm_i8/tiled.h"

KD_DL_VARIANTS(KD_TILED)
