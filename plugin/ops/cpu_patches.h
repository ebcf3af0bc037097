/* Cuts a layer op into patches, and runs them on the CPU device's threads. */
#ifndef KD_OPS_CPU_PATCHES_H
#define KD_OPS_CPU_PATCHES_H

#include "common/cpu/patch.h"
#include "ops/cpu_rows.h"

/* The work opens with its kd_space. The kernel is the job's variant. */
kd_status kd_run_patches(const kd_job *job, const void *work, size_t work_bytes, bool whole_rows);

/* Defines `list`, an op's kernels for each instruction set, from the kd_patch_kernel named `code`. */
#define KD_PATCH_KERNELS(list, code, work_type, whole_rows)                                             \
    extern const kd_patch_kernel code##_generic, code##_avx2, code##_avx512;                            \
    static kd_status run(const kd_job *job, const void *work) {                                         \
        return kd_run_patches(job, work, sizeof(work_type), whole_rows);                                \
    }                                                                                                   \
    static const kd_kernel list[] = {KD_WHOLE_ROWS(generic, code, run), KD_WHOLE_ROWS(avx2, code, run), \
                                     KD_WHOLE_ROWS(avx512, code, run)}

#endif
