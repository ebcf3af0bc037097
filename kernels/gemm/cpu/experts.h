/* gemm_experts and gemm_glu on the CPU. They pick each expert's rows of a, and run a kernel of gemm_quant,
 * gemm_i8 or gemm_float on those. */
#ifndef KD_GEMM_CPU_EXPERTS_H
#define KD_GEMM_CPU_EXPERTS_H

#include "gemm/cpu/task.h"
#include "gemm/experts.h"

enum { KD_EXPERT_TASK_COLS = 128 }; /* of both halves together */

/* A task has `cols` columns, of every `parts`th expert. */
typedef struct kd_experts_plan {
    const kd_gemm_kernel *kernel;
    int most_rows, cols; /* of a call of that kernel */
    uint32_t parts;
    kd_experts_work work;
} kd_experts_plan;

void kd_run_experts_task(const void *plan, int64_t index, void *scratch);

#endif
