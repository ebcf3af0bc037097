/* The kernels of repack and gather_quant. */
#include "rows/launch.h"
#include "planes/cpu/repack.h"

enum { MOST_WORKGROUPS = 1 << 23, TASK_BLOCKS = 1024 };

static kd_status repack_on_gpu(const kd_job *job, const void *untyped) {
    kd_repack_work work = *(const kd_repack_work *)untyped;
    for (int64_t left = work.count; left > 0; left -= work.count) {
        work.count = kd_min(left, (int64_t)MOST_WORKGROUPS * KD_REPACK_BLOCKS);
        kd_grid grid = {kd_ceil_div(work.count, KD_REPACK_BLOCKS), .threads = KD_REPACK_THREADS, .pdl = true};
        KD_TRY(kd_launch(job, 0, grid, &work));
        work.blocks += work.count * kd_block_bytes(&work.layout);
        for (int which = 0; which < KD_PLANES && left > work.count; which++)
            work.plane[which] += work.count * work.layout.plane[which].bytes;
    }
    return KD_OK;
}

typedef struct repack_plan {
    kd_repack_work work;
    int32_t format;
} repack_plan;

static void repack_task(const void *args, int64_t task, void *scratch) {
    (void)scratch;
    const repack_plan *plan = args;
    const int64_t first = task * TASK_BLOCKS;
    kd_repack_blocks(&plan->work, plan->format, first, (int)kd_min(plan->work.count - first, TASK_BLOCKS));
}

static kd_status repack_on_cpu(const kd_job *job, const void *work) {
    const repack_plan plan = {*(const kd_repack_work *)work,
                              (int32_t)job->request.problem->key[KD_KEY_REPACK_FORMAT]};
    return kd_launch_tasks(job, repack_task, kd_ceil_div(plan.work.count, TASK_BLOCKS), &plan, sizeof plan);
}

static const kd_kernel repack_kernels[] = {{.name = "generic",
                                            .summary = "a byte to a thread",
                                            .constraints = "none",
                                            .needs = KD_ON_GPU,
                                            KD_ENTRIES({"planes_convert", "repack"}),
                                            .run = repack_on_gpu},
                                           {.name = "generic",
                                            .summary = "plain C on threads",
                                            .constraints = "any call",
                                            .needs = KD_ON_CPU,
                                            .run = repack_on_cpu}};
KD_KERNEL_LIST(kd_repack_kernels, repack_kernels);

static const kd_row_op gather = {sizeof(kd_gather_quant_work), KD_PASSES_MAP, .one_row_tiles = true};

KD_DECLARE_CPU_CODE(kd_cpu_row_kernel, kd_gather_quant_rows);

static const kd_kernel gather_kernels[] = {KD_CPU_ROWS(gather, kd_gather_quant_rows),
                                           KD_GPU_ROWS_GENERIC(gather, "planes_convert", gather, 1)};
KD_KERNEL_LIST(kd_gather_quant_kernels, gather_kernels);
