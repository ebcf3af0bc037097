/* What the CPU launchers of gemm_i8 and gemm_quant share. */
#ifndef KD_GEMM_LAUNCH_CPU_H
#define KD_GEMM_LAUNCH_CPU_H

#include "arch/cpu_isa.h"
#include "gemm/cpu/task.h"

/* Runs the kd_gemm_kernel that is the job's variant. A task has at most `most_rows`, and whole steps of rows
 * and columns. */
kd_status kd_run_gemm_tasks(const kd_job *job, const kd_gemm_work *work, int64_t most_rows, int64_t row_step,
                            int64_t col_step);

#endif
