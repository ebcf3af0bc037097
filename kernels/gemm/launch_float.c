/* Launches gemm_float's kernels, on GPUs and on the CPU. */
#include "arch/cpu_isa.h"
#include "gemm/cpu/float.h"
#include "gemm/gpu/float/variants.h"

typedef struct shape {
    int m, n, threads; /* of a workgroup */
    int team;          /* 0 for a tiled kernel */
} shape;

static const char *decline(const kd_request *request, uint64_t *workspace_bytes) {
    (void)workspace_bytes;
    const int64_t *key = request->problem->key;
    int team = ((const shape *)request->kernel->variant)->team;
    if (key[KD_KEY_DTYPE] != KD_F32 || key[KD_KEY_B_TYPE] != KD_F16 || (!team && key[KD_KEY_OUT] != KD_F32))
        return team ? "needs f32 times f16" : "needs f32 times f16 to f32";
    if (key[KD_KEY_LAYOUT] != KD_LAYOUT_ALIGNED)
        return "needs layout=aligned";
    if (key[KD_KEY_K] % KD_DOT_VECTOR)
        return "needs k to be a multiple of 8";
    if (team && key[KD_KEY_K] > team * KD_DOT_VECTOR * KD_FLOAT_CHAIN)
        return "would lose accuracy over so long a k";
    return NULL;
}

static kd_status run(const kd_job *job, const void *of_op) {
    enum { MOST_X = 1 << 23, MOST_YZ = 65535 };
    const kd_gemm_work *work = of_op;
    const shape *tile = job->request.kernel->variant;
    kd_float_grid_args args = {.work = *work};
    for (args.first_batch = 0; args.first_batch < work->batch; args.first_batch += MOST_YZ) {
        for (args.first_m = 0; args.first_m < work->m; args.first_m += MOST_YZ * tile->m) {
            for (args.first_n = 0; args.first_n < work->n; args.first_n += MOST_X * tile->n) {
                kd_grid grid = {.x = kd_min(kd_ceil_div(work->n - args.first_n, tile->n), MOST_X),
                                .y = kd_min(kd_ceil_div(work->m - args.first_m, tile->m), MOST_YZ),
                                .z = kd_min(work->batch - args.first_batch, MOST_YZ),
                                .threads = tile->threads,
                                .pdl = true};
                KD_TRY(kd_launch(job, 0, grid, &args));
            }
        }
    }
    return KD_OK;
}

KD_DECLARE_CPU_CODE(kd_float_tile_kernel, kd_float_tiles);

static kd_status run_on_cpu(const kd_job *job, const void *of_op) {
    const kd_gemm_work *work = of_op;
    const kd_float_tile_kernel *kernel = job->request.kernel->variant;
    kd_float_tiles tiles = {*work, kd_ceil_div(work->m, KD_CPU_FLOAT_M),
                            kd_ceil_div(work->n, KD_CPU_FLOAT_N)};
    return kd_launch_tasks(job, kernel->run, work->batch * tiles.tiles_m * tiles.tiles_n, &tiles,
                           sizeof tiles);
}

static const shape tiled = {KD_FLOAT_TILE_M, KD_FLOAT_TILE_N, KD_FLOAT_TILE_THREADS};

#define DOT(team, threads, words)                                                             \
    {.name = "dot_" #team,                                                                    \
     .summary = (words),                                                                      \
     .constraints = "f32 times f16, aligned, k a multiple of 8 and at most 1024 * " #team,    \
     .needs = KD_ON_GPU,                                                                      \
     KD_ENTRIES({"gemm_float_dot", "dot_" #team}),                                            \
     .variant = &(const shape){KD_DOT_SIDE, (threads) / (team) * KD_DOT_SIDE, threads, team}, \
     .decline = decline,                                                                      \
     .run = run},

static const kd_kernel kernels[] = {{.name = "generic",
                                     .summary = "the tiled kernel, loading element by element",
                                     .constraints = "none",
                                     .needs = KD_ON_GPU,
                                     KD_ENTRIES({"gemm_float_tiled", "tiled_strided"}),
                                     .variant = &tiled,
                                     .run = run},
                                    {.name = "tiled_64x128",
                                     .summary = "for many rows of a, as in prefill",
                                     .constraints = "f32 times f16 to f32, aligned, k a multiple of 8",
                                     .needs = KD_ON_GPU,
                                     KD_ENTRIES({"gemm_float_tiled", "tiled_packed"}),
                                     .variant = &tiled,
                                     .decline = decline,
                                     .run = run},
                                    KD_DOT_VARIANTS(DOT) KD_CPU_KERNELS(kd_float_tiles, run_on_cpu)};

KD_KERNEL_LIST(kd_gemm_float_kernels, kernels);
