#include "indexed/args.h"
#include "rows/cpu_patches.h"

static kd_status check_indices(const void *args) {
    const kd_indexed_work *work = args;
    const kd_dims *rows = &work->space.rows;
    for (int64_t first = 0; first < rows->count; first += rows->dim[0].size) {
        kd_offsets row = kd_dims_offsets(rows, first);
        for (int64_t i = 0; i < rows->dim[0].size; i++) {
            int64_t index = kd_index_of(work, &row);
            row.of[KD_LAYER_OTHER] += rows->dim[0].stride[KD_LAYER_OTHER];
            if ((uint64_t)index >= (uint64_t)work->table_rows)
                return kd_fail(KD_INVALID_ARGUMENT, KD_INDEX_FAULT_FORMAT, (long long)index,
                               (long long)work->table_rows);
        }
    }
    return KD_OK;
}

static kd_status run(const kd_job *job, const void *untyped) {
    const kd_indexed_work *work = untyped;
    KD_TRY(kd_run_patches(job, work, sizeof *work, false));
    return work->gathers ? KD_OK : kd_launch_check(job, check_indices, work, sizeof *work);
}

KD_DECLARE_CPU_CODE(kd_patch_kernel, kd_indexed_patches);
static const kd_kernel kernels[] = {KD_CPU_KERNELS(kd_indexed_patches, run)};
KD_KERNEL_LIST(kd_gather_cpu_kernels, kernels);
KD_KERNEL_LIST(kd_scatter_cpu_kernels, kernels);
