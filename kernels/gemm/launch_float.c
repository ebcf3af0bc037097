/* Launches the kernels of gpu/float/. */
#include "gemm/gpu/float/variants.h"
#include "kernel.h"

typedef struct shape {
    int m, n, threads; /* of a workgroup */
    int team;          /* of a dot kernel */
} shape;

static kd_status launch(const kd_job *job, const kd_gemm_work *work, int entry) {
    enum { MOST_N_TILES = 1 << 19, MOST_M_BITS = 3, MOST_YZ = 65535 };
    const shape *tile = job->request.kernel->variant;
    kd_float_grid_args args = {.aligned = job->request.problem->key[KD_KEY_LAYOUT] == KD_LAYOUT_ALIGNED,
                               .work = *work};
    if (tile->team) {
        args.team_log2 = __builtin_ctz(tile->team);
        args.teams = tile->threads / tile->team;
    }
    while (args.m_bits < MOST_M_BITS && tile->m << args.m_bits < work->m)
        args.m_bits++;
    int64_t m = tile->m << args.m_bits, n = tile->n;
    for (args.first_batch = 0; args.first_batch < work->batch; args.first_batch += MOST_YZ) {
        for (args.first_m = 0; args.first_m < work->m; args.first_m += MOST_YZ * m) {
            for (args.first_n = 0; args.first_n < work->n; args.first_n += MOST_N_TILES * n) {
                kd_grid grid = {.x = kd_min(kd_ceil_div(work->n - args.first_n, n), MOST_N_TILES)
                                     << args.m_bits,
                                .y = kd_min(kd_ceil_div(work->m - args.first_m, m), MOST_YZ),
                                .z = kd_min(work->batch - args.first_batch, MOST_YZ),
                                .threads = tile->threads,
                                .pdl = true};
                KD_TRY(kd_launch(job, entry, grid, &args));
            }
        }
    }
    return KD_OK;
}

static bool are_both_f16(const int64_t *key) {
    return key[KD_KEY_DTYPE] == KD_F16 && key[KD_KEY_B_TYPE] == KD_F16;
}

static const char *decline_dot(const kd_request *request, uint64_t *workspace_bytes) {
    (void)workspace_bytes;
    const int64_t *key = request->problem->key;
    if (key[KD_KEY_LAYOUT] == KD_LAYOUT_STRIDED)
        return "needs layout=aligned or dense";
    if (key[KD_KEY_K] > ((const shape *)request->kernel->variant)->team * KD_DOT_VECTOR * KD_FLOAT_CHAIN)
        return "would lose accuracy over so long a k";
    return NULL;
}

static kd_status run_dot(const kd_job *job, const void *work) {
#define TYPE(name, b_type, ...) b_type,
    static const int32_t b_types[] = {KD_DOT_TYPES(TYPE)};
    const int64_t *key = job->request.problem->key;
    for (int entry = 0; entry < KD_COUNT(b_types) && !are_both_f16(key); entry++)
        if (b_types[entry] == key[KD_KEY_B_TYPE])
            return launch(job, work, entry);
    return launch(job, work, KD_COUNT(b_types) - 1); /* f16 times f16 */
}

static kd_status run_generic(const kd_job *job, const void *work) {
    return launch(job, work, 0);
}

/* AMD loads vectors from any address. */
static kd_status run_tiled(const kd_job *job, const void *work) {
    enum { ELEMENTS, VECTORS, BOTH_F16, BOTH_BF16 };
    const int64_t *key = job->request.problem->key;
    bool aligned = key[KD_KEY_LAYOUT] == KD_LAYOUT_ALIGNED && key[KD_KEY_K] % KD_DOT_VECTOR == 0;
    if (key[KD_KEY_LAYOUT] == KD_LAYOUT_STRIDED || key[KD_KEY_K] < KD_DOT_VECTOR ||
        (!aligned && job->request.target->features & KD_ON_SM80))
        return launch(job, work, ELEMENTS);
    if (key[KD_KEY_DTYPE] == KD_BF16 && key[KD_KEY_B_TYPE] == KD_BF16 &&
        job->request.kernel->needs & KD_ON_MFMA)
        return launch(job, work, BOTH_BF16);
    return launch(job, work, are_both_f16(key) ? BOTH_F16 : VECTORS);
}

/* -1 if there is none. */
static int mma_entry(const int64_t *key) {
#define PAIR(name, a_type, b_type, ...) {a_type, b_type},
    static const int32_t pairs[][2] = {KD_FLOAT_MMA_TYPES(PAIR)};
    for (int i = 0; i < KD_COUNT(pairs); i++)
        if (pairs[i][0] == key[KD_KEY_DTYPE] && pairs[i][1] == key[KD_KEY_B_TYPE])
            return i;
    return -1;
}

static const char *decline_mma(const kd_request *request, uint64_t *workspace_bytes) {
    (void)workspace_bytes;
    const int64_t *key = request->problem->key;
    if (mma_entry(key) < 0)
        return "needs b=f16 or bf16, and a of the same type or f32";
    if (key[KD_KEY_LAYOUT] != KD_LAYOUT_ALIGNED)
        return "needs layout=aligned";
    return key[KD_KEY_K] % KD_DOT_VECTOR ? "needs k to be a multiple of 8" : NULL;
}

static kd_status run_mma(const kd_job *job, const void *work) {
    return launch(job, work, mma_entry(job->request.problem->key));
}

static const shape tiled = {KD_FLOAT_TILE_M, KD_FLOAT_TILE_N, KD_FLOAT_TILE_THREADS};

#define DOT_ENTRY(name, b_type, both_f16, rows, cols) {"gemm_float_dot", "dot_" #rows "x" #cols "_" #name},
#define DOT(title, rows, cols, team, threads, words)                              \
    {.name = (title),                                                             \
     .summary = (words),                                                          \
     .constraints = "layout=aligned or dense, k at most 1024 * " #team,           \
     .needs = KD_ON_GPU,                                                          \
     KD_ENTRIES(KD_DOT_TYPES(DOT_ENTRY, rows, cols)),                             \
     .variant = &(const shape){rows, (threads) / (team) * (cols), threads, team}, \
     .decline = decline_dot,                                                      \
     .run = run_dot}

#define MMA_ENTRY(name, a_type, b_type, title, shared_bytes) \
    {"gemm_float_mma", title "_" #name, shared_bytes},
#define MMA(title, m, n, threads, shared_bytes, words)                                             \
    {.name = (title),                                                                              \
     .summary = (words),                                                                           \
     .constraints = "b=f16 or bf16, a of the same type or f32, layout=aligned, k a multiple of 8", \
     .needs = KD_ON_SM80,                                                                          \
     KD_ENTRIES(KD_FLOAT_MMA_TYPES(MMA_ENTRY, title, shared_bytes)),                               \
     .variant = &(const shape){m, n, threads},                                                     \
     .decline = decline_mma,                                                                       \
     .run = run_mma}
#define MMA_DECODE(warps, words)                                                          \
    MMA("mma_decode_" #warps, KD_FLOAT_MMA_DECODE_M, KD_FLOAT_MMA_DECODE_N, 32 * (warps), \
        (warps) * KD_FLOAT_MMA_DECODE_M * KD_FLOAT_MMA_DECODE_N * 4, words)

static const kd_kernel kernels[] = {
    {.name = "generic",
     .summary = "the tiled kernel, loading element by element",
     .constraints = "none",
     .needs = KD_ON_GPU,
     KD_ENTRIES({"gemm_float_tiled", "tiled_elements"}),
     .variant = &tiled,
     .run = run_generic},
    {.name = "tiled_64x128",
     .summary = "for many rows of a, as in prefill",
     .constraints = "none",
     .needs = KD_ON_GPU,
     KD_ENTRIES({"gemm_float_tiled", "tiled_elements"}, {"gemm_float_tiled", "tiled_vectors"},
                {"gemm_float_tiled", "tiled_f16_f16"}),
     .variant = &tiled,
     .run = run_tiled},
    {.name = "mfma_64x128",
     .summary = "matrix cores, for many rows of a",
     .constraints = "none",
     .needs = KD_ON_MFMA,
     KD_ENTRIES({"gemm_float_tiled", "tiled_elements"}, {"gemm_float_tiled", "mfma_vectors"},
                {"gemm_float_tiled", "mfma_f16_f16"}, {"gemm_float_tiled", "mfma_bf16_bf16"}),
     .variant = &tiled,
     .run = run_tiled},
    DOT("dot_8", 4, 4, 8, 64, "for few rows of a and a short K, as in decode's scores"),
    DOT("dot_32", 4, 4, 32, 64, "for few rows of a and a K of some hundreds"),
    DOT("dot_256", 4, 4, 256, 256, "for few rows of a and a long K, as in decode's sum over a long context"),
    DOT("dot_1x4", 1, 4, 64, 128, "for one token against a matrix of weights"),
    DOT("dot_4x8", 4, 8, 64, 256, "for a few tokens against a matrix of weights"),
    MMA_DECODE(4, "tensor cores, for few rows of a; 4 warps share out K"),
    MMA_DECODE(16, "tensor cores, for few rows of a and of b; 16 warps share out K"),
    MMA("mma_64x128", KD_FLOAT_TILE_M, KD_FLOAT_TILE_N, KD_FLOAT_MMA_THREADS, KD_FLOAT_MMA_SHARED_BYTES,
        "tensor cores, for many rows of a"),
};

extern const kd_kernel_list kd_gemm_float_cpu_kernels;
KD_KERNEL_LIST(kd_gemm_float_kernels, kernels, &kd_gemm_float_cpu_kernels);
