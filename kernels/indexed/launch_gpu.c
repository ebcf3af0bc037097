#include "indexed/variants.h"
#include "rows/gpu_layer.h"

static kd_line_shape shape_of(const kd_problem *problem) {
    return kd_shape_of_keys(problem, KD_PASSES_MAP);
}

static const char *decline(const kd_request *request, uint64_t *workspace_bytes) {
    return kd_layer_decline(request, workspace_bytes, true);
}

/* A scatter that tells of an earlier one's fault still runs. */
static kd_status run(const kd_job *job, const void *work) {
    kd_indexed_call call = {.work = *(const kd_indexed_work *)work};
    kd_status earlier = call.work.gathers ? KD_OK : kd_fault_record(job, &call.work.fault);
    if (earlier == KD_OK || earlier == KD_INVALID_ARGUMENT)
        KD_TRY(kd_lines_run(job, &call.work.space, &call.plan));
    return earlier;
}

#define ROW(...) KD_LAYER_PACKED_ROW("indexed_move", move, "an aligned layout", decline, __VA_ARGS__)

static const kd_kernel kernels[] = {KD_LAYER_GENERIC_ROW("indexed_move", move, 2), KD_INDEXED_VARIANTS(ROW)};
extern const kd_kernel_list kd_gather_cpu_kernels;
KD_KERNEL_LIST(kd_gather_kernels, kernels, &kd_gather_cpu_kernels);
extern const kd_kernel_list kd_scatter_cpu_kernels;
KD_KERNEL_LIST(kd_scatter_kernels, kernels, &kd_scatter_cpu_kernels);
