/* How the host hands a layer op to a CPU kernel: patch by patch. */
#ifndef KD_ROWS_CPU_PATCH_H
#define KD_ROWS_CPU_PATCH_H

#include "rows/layer.h"

enum { KD_PATCH_COLS = 2048 }; /* a multiple of 32; so many floats stay in the first-level cache */

/* Some rows of a kd_space, and at most KD_PATCH_COLS of their columns unless the op needs whole rows. */
typedef struct kd_patch {
    int64_t first_row, end_row, first_col, cols;
} kd_patch;

typedef struct kd_patch_kernel {
    void (*run)(const void *work, kd_patch patch, void *scratch);
} kd_patch_kernel;

#endif
