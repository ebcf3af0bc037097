/* The kernels of gather and scatter. */
#include "rows/launch.h"
#include "indexed/args.h"

static kd_status check_indices(const void *args) {
    const kd_indexed_work *work = args;
    const kd_dim *fastest = &work->space.dim[KD_ROW];
    for (int64_t first = 0; first < work->space.rows.count; first += fastest->size) {
        kd_offsets row = kd_row_offsets(&work->space, first);
        for (int64_t i = 0; i < fastest->size; i++) {
            int64_t index = kd_index_of(work, &row);
            row.of[KD_LAYER_OTHER] += fastest->stride[KD_LAYER_OTHER];
            if ((uint64_t)index >= (uint64_t)work->table_rows)
                return kd_fail(KD_INVALID_ARGUMENT, KD_INDEX_FAULT_FORMAT, (long long)index,
                               (long long)work->table_rows);
        }
    }
    return KD_OK;
}

/* Only a scatter reports an index out of range. One that tells of an earlier launch's fault still runs. */
static kd_status run(const kd_job *job, const void *untyped) {
    kd_indexed_work work = *(const kd_indexed_work *)untyped;
    if (work.gathers)
        return kd_launch_rows(job, &work);
    if (job->request.kernel->needs & KD_ON_CPU) {
        KD_TRY(kd_launch_rows(job, &work));
        return kd_launch_check(job, check_indices, &work, sizeof work);
    }
    kd_status earlier = kd_fault_record(job, &work.fault);
    if (earlier == KD_OK || earlier == KD_INVALID_ARGUMENT)
        KD_TRY(kd_launch_rows(job, &work));
    return earlier;
}

static const kd_row_op op = {sizeof(kd_indexed_work), KD_PASSES_MAP, .needs_aligned = true,
                             .one_row_tiles = true, .run = run};

KD_DECLARE_CPU_CODE(kd_cpu_row_kernel, kd_indexed_rows);

#define GPU(...) KD_GPU_ROWS(op, "indexed_move", move, 1, ", and aligned", __VA_ARGS__)

static const kd_kernel kernels[] = {KD_CPU_ROWS(op, kd_indexed_rows),
                                    KD_GPU_ROWS_GENERIC(op, "indexed_move", move, 2),
                                    KD_INDEXED_VARIANTS(GPU)};
KD_KERNEL_LIST(kd_gather_kernels, kernels);
KD_KERNEL_LIST(kd_scatter_kernels, kernels);
