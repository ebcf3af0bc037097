/* On the CPU, gemm_float is a task for each tile of c. */
#ifndef KD_GEMM_CPU_FLOAT_H
#define KD_GEMM_CPU_FLOAT_H

#include "gemm/float.h"

enum { KD_CPU_FLOAT_M = 128, KD_CPU_FLOAT_N = 32 };

/* Tasks count along n, then m, then the batch. */
typedef struct kd_float_tiles {
    kd_gemm_work work;
    int64_t tiles_m, tiles_n;
} kd_float_tiles;

typedef struct kd_float_tile_kernel {
    void (*run)(const void *tiles, int64_t task, void *scratch);
} kd_float_tile_kernel;

#endif
