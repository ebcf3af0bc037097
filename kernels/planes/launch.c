/* The kernels of repack and gather_quant. */
#include "rows/launch.h"
#include "planes/args.h"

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

static void repack_task(const void *args, int64_t task, void *scratch) {
    (void)scratch;
    const kd_repack_work *work = args;
    const int64_t first = task * TASK_BLOCKS, blocks = kd_min(work->count - first, TASK_BLOCKS);
    for (int which = 0; which < KD_PLANES; which++)
        for (uint32_t at = 0; at < blocks * work->layout.plane[which].bytes; at++)
            kd_repack_byte(work, which, first, at);
}

static kd_status repack_on_cpu(const kd_job *job, const void *untyped) {
    const kd_repack_work *work = untyped;
    return kd_launch_tasks(job, repack_task, kd_ceil_div(work->count, TASK_BLOCKS), work, sizeof *work);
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
