/* Cuts a layer op into patches, and runs them on the CPU device's threads. */
#ifndef KD_ROWS_CPU_PATCHES_H
#define KD_ROWS_CPU_PATCHES_H

#include "arch/cpu_isa.h"
#include "kernel.h"
#include "rows/cpu/patch.h"

/* The work opens with its kd_space. The kernel is the job's variant. */
kd_status kd_run_patches(const kd_job *job, const void *work, size_t work_bytes, bool whole_rows);

/* Defines `list`, an op's kernels for each instruction set, from the kd_patch_kernel named `code`. */
#define KD_PATCH_KERNELS(list, code, work_type, whole_rows)              \
    KD_DECLARE_CPU_CODE(kd_patch_kernel, code);                          \
    static kd_status run(const kd_job *job, const void *work) {          \
        return kd_run_patches(job, work, sizeof(work_type), whole_rows); \
    }                                                                    \
    static const kd_kernel list[] = {KD_CPU_KERNELS(code, run)}

#endif
