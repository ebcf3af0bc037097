#include "arch/cpu_isa.h"
#include "gemm/cpu/float.h"
#include "kernel.h"

KD_DECLARE_CPU_CODE(kd_float_tile_kernel, kd_float_tiles);

static kd_status run(const kd_job *job, const void *of_op) {
    const kd_gemm_work *work = of_op;
    const kd_float_tile_kernel *kernel = job->request.kernel->variant;
    kd_float_tiles tiles = {*work, kd_ceil_div(work->m, KD_CPU_FLOAT_M),
                            kd_ceil_div(work->n, KD_CPU_FLOAT_N)};
    return kd_launch_tasks(job, kernel->run, work->batch * tiles.tiles_m * tiles.tiles_n, &tiles,
                           sizeof tiles);
}

static const kd_kernel kernels[] = {KD_CPU_KERNELS(kd_float_tiles, run)};
KD_KERNEL_LIST(kd_gemm_float_cpu_kernels, kernels);
