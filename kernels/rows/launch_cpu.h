/* Cuts a row op or an elementwise op into tiles, and runs them on the CPU device's threads. */
#ifndef KD_ROWS_LAUNCH_CPU_H
#define KD_ROWS_LAUNCH_CPU_H

#include "arch/cpu_isa.h"
#include "kernel.h"
#include "rows/cpu/rows.h"

/* What the host must know about an op. */
typedef struct kd_row_op {
    size_t work_bytes;   /* the struct opens with its kd_space */
    bool measures;       /* results depend on the whole row */
    bool fills_rows;     /* it writes every column, rather than one result per row */
    int32_t tile_floats; /* a tile along `inner` is kept this small if it can be; 0 for no limit */
} kd_row_op;

/* Rows are split between threads only if the job has a workspace, or the op does not measure. */
kd_status kd_run_rows(const kd_job *job, const kd_row_kernel *kernel, const void *work, kd_row_op op);

/* The `decline` of a kernel that splits rows; it accepts everything, and asks for the workspace. */
const char *kd_split_rows(const kd_request *request, uint64_t *workspace_bytes);

#define KD_SPLIT_KERNEL(isa, code, run_fn)                                          \
    {.name = #isa "_split",                                                         \
     .summary = KD_ISA_TITLE_##isa ", with a few long rows shared between threads", \
     .constraints = "any call, with 1 MiB of workspace",                            \
     .needs = KD_ISA_NEEDS_##isa,                                                   \
     .variant = KD_ISA_CODE_##isa(code),                                            \
     .decline = kd_split_rows,                                                      \
     .run = (run_fn)}

/* The entries of the kernel list of an op that measures. */
#define KD_ROW_KERNELS(code, run_fn) \
    KD_CPU_KERNELS(code, run_fn), KD_SPLIT_KERNEL(avx2, code, run_fn), KD_SPLIT_KERNEL(avx512, code, run_fn)

#endif
