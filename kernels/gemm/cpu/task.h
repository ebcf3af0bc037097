/* How the launcher hands a GEMM to a CPU kernel: as tasks, each a tile of c over the whole of K. */
#ifndef KD_GEMM_CPU_TASK_H
#define KD_GEMM_CPU_TASK_H

#include "gemm/args.h"

enum {
    KD_PIECE = 512, /* tile_k, or BLIS's KC: the part of K in which operands are packed */
    KD_GEMM_TASK_COLS = 512,
    KD_TILED_ROWS = 264,
    KD_TILED_ROW_STEP = 6, /* every tile divides these two steps */
    KD_TILED_COL_STEP = 64,
    KD_QUANT_ROW_STEP = 8, /* in gemm_quant */
    KD_BROADCAST_ROWS = 128,
    KD_BROADCAST_STEP = 16, /* of rows and of columns */
    KD_AMX_TASK_ROWS = 256,
    KD_AMX_ROW_STEP = 16,
    KD_AMX_COL_STEP = 32,
    KD_AMX_TASK_SUMS = (KD_AMX_TASK_ROWS + KD_AMX_ROW_STEP) * 512, /* with a further step of rows */
    KD_GEMV_TASK_ROWS = 16,
    KD_GEMV_COL_STEP = 16, /* a cache line of c */
    KD_GEMV_PIECES = 768,  /* over all rows of a task, and one more row */
    KD_GEMV_MAX_K = 65536,
    KD_FLOAT_TASK_ROWS = 128,
    KD_FLOAT_ROW_STEP = 4,
    KD_FLOAT_COL_STEP = 32,
    KD_GEMM_SCRATCH_BYTES = 1 << 20
};

typedef struct kd_gemm_task {
    const kd_gemm_work *work;
    kd_matrix operand[KD_GEMM_OPERANDS]; /* from the task's first row and column on */
    int rows, cols;
    const int64_t *a_rows, *a_scale_rows; /* optional: where each row starts, if they are not evenly spaced */
} kd_gemm_task;

/* These two are in elements. */
static inline int64_t kd_a_row(const kd_gemm_task *task, int m) {
    return task->a_rows ? task->a_rows[m] : m * task->operand[KD_GEMM_A].row;
}

static inline int64_t kd_a_scale_row(const kd_gemm_task *task, int m) {
    return task->a_scale_rows ? task->a_scale_rows[m] : m * task->operand[KD_GEMM_A_SCALE].row;
}

typedef struct kd_gemm_kernel {
    void (*multiply)(const kd_gemm_task *task, void *scratch);
} kd_gemm_kernel;

#endif
