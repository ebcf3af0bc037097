/* Stands in for plugin/config/retired.c. */
#include "config/retired.h"

const kd_retired_kernel kd_retired_kernels[] = {{"gemm_i8", "renamed", "dl_32x64"},
                                                {"gemm_i8", "replaced", "dl_32x64", "split_k=2"},
                                                {"gemm_i8", "split_up", "mfma_32x64"},
                                                {"gemm_i8", "split_up", "dl_32x64"},
                                                {0}};
