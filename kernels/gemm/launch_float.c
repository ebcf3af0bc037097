/* Launches the kernels of gpu/float/. */
#include "gemm/gpu/float/variants.h"
#include "kernel.h"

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

#define KERNEL(id, words, limits, module, symbol, decline_fn, ...) \
    {.name = (id),                                                 \
     .summary = (words),                                           \
     .constraints = (limits),                                      \
     .needs = KD_ON_GPU,                                           \
     KD_ENTRIES({module, symbol}),                                 \
     .variant = &(const shape){__VA_ARGS__},                       \
     .decline = (decline_fn),                                      \
     .run = run},
#define TILED(id, words, limits, symbol, decline_fn)                                                    \
    KERNEL(id, words, limits, "gemm_float_tiled", symbol, decline_fn, KD_FLOAT_TILE_M, KD_FLOAT_TILE_N, \
           KD_FLOAT_TILE_THREADS)
#define DOT(team, threads, words)                                                                           \
    KERNEL("dot_" #team, words, "f32 times f16, aligned, k a multiple of 8 and at most 1024 * " #team,      \
           "gemm_float_dot", "dot_" #team, decline, KD_DOT_SIDE, (threads) / (team) * KD_DOT_SIDE, threads, \
           team)

/* clang-format off */
static const kd_kernel kernels[] = {
    TILED("generic", "the tiled kernel, loading element by element", "none", "tiled_strided", NULL)
    TILED("tiled_64x128", "for many rows of a, as in prefill",
          "f32 times f16 to f32, aligned, k a multiple of 8", "tiled_packed", decline)
    KD_DOT_VARIANTS(DOT)
};
/* clang-format on */

extern const kd_kernel_list kd_gemm_float_cpu_kernels;
KD_KERNEL_LIST(kd_gemm_float_kernels, kernels, &kd_gemm_float_cpu_kernels);
