#include "rows/cpu_patches.h"

#include "elementwise/args.h"
#include "indexed/args.h"
#include "norm/args.h"
#include "rope/args.h"

#include <string.h>

enum {
    TASK_ELEMENTS = 16384, /* the least work worth waking a thread for */
    ROW_ELEMENTS = 32      /* what starting a row costs, in elements */
};

typedef struct plan {
    const kd_patch_kernel *kernel;
    int64_t rows_per_task, cols_per_task, cols_per_patch, tasks_per_row;
    union {
        kd_space space;
        kd_norm_work norm;
        kd_elementwise_work elementwise;
        kd_rope_work rope;
        kd_indexed_work indexed;
    } work;
} plan;

static void run_task(const void *args, int64_t task, void *scratch) {
    const plan *p = args;
    int64_t row = task / p->tasks_per_row * p->rows_per_task,
            col = task % p->tasks_per_row * p->cols_per_task;
    int64_t end_row = kd_min(row + p->rows_per_task, p->work.space.rows.count);
    int64_t end_col = kd_min(col + p->cols_per_task, p->work.space.cols.count);
    for (; col < end_col; col += p->cols_per_patch)
        p->kernel->run(&p->work, (kd_patch){row, end_row, col, kd_min(p->cols_per_patch, end_col - col)},
                       scratch);
}

kd_status kd_run_patches(const kd_job *job, const void *work, size_t work_bytes, bool whole_rows) {
    plan p = {.kernel = job->request.kernel->variant};
    memcpy(&p.work, work, work_bytes);
    int64_t rows = p.work.space.rows.count, cols = p.work.space.cols.count;
    p.cols_per_patch = whole_rows ? cols : KD_PATCH_COLS;
    p.cols_per_task = whole_rows ? cols : TASK_ELEMENTS;
    p.tasks_per_row = kd_ceil_div(cols, p.cols_per_task);
    p.rows_per_task = kd_ceil_div(TASK_ELEMENTS, cols + ROW_ELEMENTS);
    return kd_launch_tasks(job, run_task, kd_ceil_div(rows, p.rows_per_task) * p.tasks_per_row, &p, sizeof p);
}
