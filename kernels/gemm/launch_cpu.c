/* Launches the kernels of cpu/. No two threads share an accumulator, so their number changes no result. */
#include "gemm/launch_cpu.h"
#include "gemm/launch.h"

#include <string.h>

enum {
    TASKS_PER_THREAD = 4,
    TASK_PRODUCTS = 1 << 17 /* the least work worth waking a thread for */
};

_Static_assert(KD_CPU_SCRATCH_BYTES - KD_GEMM_SCRATCH_BYTES >= 0, "the driver's scratch must suffice");

typedef struct plan {
    const kd_gemm_kernel *kernel;
    int64_t rows, cols; /* of a whole task */
    int64_t down, across;
    kd_gemm_work work;
} plan;

/* Neighbouring tasks share their columns, so that the weights of one are in cache for the next. */
static void run_task(const void *args, int64_t index, void *scratch) {
    const plan *p = args;
    const kd_gemm_work *work = &p->work;
    int64_t m = index % p->down * p->rows, n = index / p->down % p->across * p->cols;
    kd_gemm_task task = {work, .rows = (int)kd_min(p->rows, work->m - m),
                         .cols = (int)kd_min(p->cols, work->n - n)};
    memcpy(task.operand, work->operand, sizeof task.operand);
    kd_skip_along(work, KD_AXIS_M, m, task.operand);
    kd_skip_along(work, KD_AXIS_N, n, task.operand);
    int64_t batch = index / p->down / p->across;
    for (int d = 0; d < work->batch_rank; batch /= work->batch_dim[d++].size)
        kd_skip_along(work, d, batch % work->batch_dim[d].size, task.operand);
    p->kernel->multiply(&task, scratch);
}

/* The size, in whole steps, that cuts `length` into about equal parts. */
static int64_t part_size(int64_t length, int64_t parts, int64_t step) {
    return kd_ceil_div(kd_ceil_div(length, parts), step) * step;
}

kd_status kd_run_gemm_tasks(const kd_job *job, const kd_gemm_work *work, int64_t most_rows, int64_t row_step,
                            int64_t col_step) {
    plan p = {job->request.kernel->variant, .work = *work};
    kd_fold_alpha_into_act(&p.work);
    p.rows = part_size(work->m, kd_ceil_div(work->m, most_rows), row_step);
    p.down = kd_ceil_div(work->m, p.rows);

    int64_t threads = job->request.problem->key[KD_KEY_COMPUTE_UNITS], others = p.down * work->batch;
    int64_t least_cols = TASK_PRODUCTS / (kd_min(p.rows, work->m) * kd_max(work->k, 1)) + 1;
    int64_t wanted = threads > 1 ? kd_ceil_div(TASKS_PER_THREAD * threads, others) : 1;
    int64_t parts = kd_max(kd_min(wanted, work->n / least_cols), kd_ceil_div(work->n, KD_GEMM_TASK_COLS));
    p.cols = part_size(work->n, parts, col_step);
    p.across = kd_ceil_div(work->n, p.cols);
    return kd_launch_tasks(job, run_task, p.across * others, &p, sizeof p);
}

static kd_status run_tiled(const kd_job *job, const void *work) {
    return kd_run_gemm_tasks(job, work, KD_TILED_ROWS, KD_TILED_ROW_STEP, KD_TILED_COL_STEP);
}

static kd_status run_broadcast(const kd_job *job, const void *work) {
    return kd_run_gemm_tasks(job, work, KD_BROADCAST_ROWS, KD_BROADCAST_STEP, KD_BROADCAST_STEP);
}

static kd_status run_gemv(const kd_job *job, const void *any_work) {
    const kd_gemm_work *work = any_work;
    int64_t fitting = KD_GEMV_PIECES / kd_ceil_div(work->k, KD_PIECE) - 1;
    return kd_run_gemm_tasks(job, work, kd_min(fitting, KD_GEMV_TASK_ROWS), 1, KD_GEMV_COL_STEP);
}

static kd_status run_float(const kd_job *job, const void *work) {
    return kd_run_gemm_tasks(job, work, KD_FLOAT_TASK_ROWS, KD_FLOAT_ROW_STEP, KD_FLOAT_COL_STEP);
}

static const char *decline_folded(const kd_request *request, uint64_t *workspace_bytes) {
    (void)workspace_bytes;
    const int64_t *key = request->problem->key;
    if (key[KD_KEY_SCALES] == KD_SCALES_32 && KD_KEYS_HAVE_ZERO_POINT(key))
        return "takes block scales only with i8 a and no a_zero";
    return NULL;
}

static const char *decline_broadcast(const kd_request *request, uint64_t *workspace_bytes) {
    (void)workspace_bytes;
    const int64_t *key = request->problem->key;
    if (key[KD_KEY_LAYOUT] == KD_LAYOUT_STRIDED)
        return "needs a and b dense along K";
    if (key[KD_KEY_SCALES] == KD_SCALES_32 || key[KD_KEY_WEIGHTS] != KD_I8)
        return "needs i8 weights without block scales";
    return NULL;
}

static const char *decline_gemv(const kd_request *request, uint64_t *workspace_bytes) {
    (void)workspace_bytes;
    const int64_t *key = request->problem->key;
    if (key[KD_KEY_LAYOUT] == KD_LAYOUT_STRIDED)
        return "needs a and b dense along K";
    if (key[KD_KEY_K] < 1 || key[KD_KEY_K] > KD_GEMV_MAX_K)
        return "needs K from 1 to 65536";
    if (key[KD_KEY_WEIGHTS] != KD_I8 && KD_KEYS_HAVE_ZERO_POINT(key))
        return "takes i4 weights only with i8 a and no a_zero";
    return NULL;
}

KD_DECLARE_CPU_CODE(kd_gemm_kernel, kd_gemm_float);
KD_DECLARE_CPU_CODE(kd_gemm_kernel, kd_gemm_tiled), kd_gemm_tiled_avx512_vnni, kd_gemm_broadcast_avx512_vnni;
KD_DECLARE_CPU_CODE(kd_gemm_kernel, kd_gemm_gemv), kd_gemm_gemv_avx512_vnni;
KD_DECLARE_CPU_CODE(kd_gemm_kernel, kd_gemm_folded);

#define KERNEL(id, isa, code, decline_fn, run_fn, words, limits) \
    {.name = (id),                                               \
     .summary = KD_ISA_TITLE_##isa ", " words,                   \
     .constraints = (limits),                                    \
     .needs = KD_ISA_NEEDS_##isa,                                \
     .variant = KD_ISA_CODE_##isa(code),                         \
     .decline = (decline_fn),                                    \
     .run = (run_fn)}
#define TILED(id, isa) \
    KERNEL(id, isa, kd_gemm_tiled, NULL, run_tiled, "for many rows: packs weights as it goes", "any call")
#define GEMV(isa)                                                   \
    KERNEL(#isa "_gemv", isa, kd_gemm_gemv, decline_gemv, run_gemv, \
           "for a few rows: streams the weights in place",          \
           "a and b dense along K; K from 1 to 65536; i4 weights only with i8 a and no a_zero")
#define FOLDED(isa)                                                              \
    KERNEL(#isa "_folded", isa, kd_gemm_folded, decline_folded, run_tiled,       \
           "for many rows: multiplies bytes, with the signs of a folded into b", \
           "block scales only with i8 a and no a_zero")
#define BROADCAST(isa)                                                                  \
    KERNEL(#isa "_broadcast", isa, kd_gemm_broadcast, decline_broadcast, run_broadcast, \
           "for two rows or more: broadcasts the weights from where they lie",          \
           "a and b dense along K; i8 weights without block scales")
#define WITH_GEMV(isa) TILED(#isa "_tiled", isa), GEMV(isa)

static const kd_kernel kernels[] = {TILED("generic", generic), WITH_GEMV(avx2), FOLDED(avx2),
                                    WITH_GEMV(avx512),         FOLDED(avx512),  WITH_GEMV(avx512_vnni),
                                    BROADCAST(avx512_vnni)};
extern const kd_kernel_list kd_gemm_i8_sm80_kernels;
KD_KERNEL_LIST(kd_gemm_i8_cpu_kernels, kernels, &kd_gemm_i8_sm80_kernels);

static const kd_kernel float_kernels[] = {KD_CPU_KERNELS(kd_gemm_float, run_float)};
KD_KERNEL_LIST(kd_gemm_float_cpu_kernels, float_kernels);
