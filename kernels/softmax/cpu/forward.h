/* What softmax's two ways through a row share. */
#ifndef KD_SOFTMAX_CPU_FORWARD_H
#define KD_SOFTMAX_CPU_FORWARD_H

#include "rows/cpu/lanes.h"
#include "softmax/formula.h"

enum { KD_FLOAT_SUM_STEPS = 16 }; /* added as floats, before they join the double sums */

/* What multiplies exp(z - shift), or in the log form is added to z - shift, given their sum less 1. An
 * infinite sum makes NaN of +inf alone, and a sum of 0 makes NaN of all. */
KD_INLINE float kd_softmax_factor(const kd_softmax_work *work, double less_one) {
    if (less_one == -1 && work->masked_rows == KD_MASKED_ROWS_ZERO)
        return 0;
    return work->algo == KD_SOFTMAX_LOG ? -log1pf((float)less_one) : 1 / (float)(less_one + 1);
}

#define kd_softmax_pipeline KD_ISA(kd_softmax_pipeline)

/* The `run_rows` of kd_cpu_row_kernel. */
bool kd_softmax_pipeline(const kd_tile *tile, int64_t rows, const void *work, void *scratch);

#endif
