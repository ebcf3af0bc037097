/* The kernels of softmax and softmax_backward. */
#include "rows/launch_staged.h"
#include "softmax/args.h"

static const char *decline(const kd_request *request) {
    const int64_t *key = request->problem->key;
    if (kd_holds_row(kd_row_variant_of(request)->schedule) && (key[KD_KEY_SLOPES] || key[KD_KEY_SINKS]))
        return "has no registers for slopes or sinks";
    return NULL;
}

static const kd_row_op forward = {sizeof(kd_softmax_work), KD_PASSES_NORMALIZE, .decline = decline};
static const kd_row_op backward = {sizeof(kd_softmax_backward_work), KD_PASSES_NORMALIZE};

KD_DECLARE_CPU_CODE(kd_cpu_row_kernel, kd_softmax_rows);
KD_DECLARE_CPU_CODE(kd_cpu_row_kernel, kd_softmax_backward_rows);

#define FORWARD(...) KD_GPU_ROWS(forward, "softmax_forward", softmax, 2, "", __VA_ARGS__)
#define BACKWARD(...) KD_GPU_ROWS(backward, "softmax_backward", softmax_backward, 2, "", __VA_ARGS__)

static const char *decline_staged(const kd_request *request) {
    const int64_t *key = request->problem->key;
    if (key[KD_KEY_MASK] != KD_TYPE_NONE || key[KD_KEY_SINKS])
        return "takes no mask or sinks";
    return key[KD_KEY_OUT] == key[KD_KEY_DTYPE] ? NULL : "needs y to have x's type";
}

/* A tile does not hold y's old values, and no padding times 0 is -inf. */
static bool needs_sweep(const void *work) {
    const kd_softmax_work *softmax = work;
    return softmax->blend.beta != 0 || softmax->scale == 0;
}

static const kd_kernel sweeps[] = {KD_SOFTMAX_SWEEPS(FORWARD)};
static const kd_staged_depth depths[] = {KD_SOFTMAX_STAGED_DEPTHS(KD_STAGED_DEPTH)};
static const kd_staged_op staged = {&forward, sweeps, depths, KD_COUNT(depths), decline_staged, needs_sweep};

#define WHOLE(name, depth, loops) KD_STAGED_ENTRIES("softmax_staged", "softmax_staged_" #name)

static const kd_kernel forward_kernels[] = {
    KD_CPU_ROWS_AND_SPLITS(forward, kd_softmax_rows),
    KD_GPU_ROWS_GENERIC(forward, "softmax_forward", softmax, KD_SLICE),
    KD_SOFTMAX_VARIANTS(FORWARD)
        KD_GPU_STAGED(staged, "softmax_forward", "softmax_staged", "softmax",
                      ", y of x's type, and no mask or sinks", KD_SOFTMAX_STAGED_DEPTHS(WHOLE))};
KD_KERNEL_LIST(kd_softmax_kernels, forward_kernels);

static const kd_kernel backward_kernels[] = {
    KD_CPU_ROWS_AND_SPLITS(backward, kd_softmax_backward_rows),
    KD_GPU_ROWS_GENERIC(backward, "softmax_backward", softmax_backward, KD_SLICE),
    KD_SOFTMAX_BACKWARD_VARIANTS(BACKWARD)};
KD_KERNEL_LIST(kd_softmax_backward_kernels, backward_kernels);
