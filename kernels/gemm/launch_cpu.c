/* Launches the kernels of cpu/. No two threads share an accumulator, so their number changes no result. */
#include "gemm/launch_cpu.h"
#include "gemm/launch.h"

#include <string.h>

enum {
    TASKS_PER_THREAD = 4,
    /* The least work that is worth a thread, and worth a further task that lets threads help each other. */
    THREAD_PRODUCTS = 1 << 14,
    TASK_PRODUCTS = 1 << 18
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

static kd_status launch_tasks(const kd_job *job, const kd_gemm_work *work, int64_t rows, int64_t cols) {
    plan p = {job->request.kernel->variant, rows, cols, kd_ceil_div(work->m, rows),
              kd_ceil_div(work->n, cols),   *work};
    kd_fold_alpha_into_act(&p.work);
    return kd_launch_tasks(job, run_task, p.down * p.across * work->batch, &p, sizeof p);
}

/* How many parts of at least `products` the work has, from 1 to `most`. */
static int64_t parts_of(const kd_gemm_work *work, int64_t products, int64_t most) {
    const double parts = (double)(work->m * work->n * work->batch) * kd_max(work->k, 1) / (double)products;
    return parts < (double)most ? kd_max((int64_t)parts, 1) : most;
}

static int64_t useful_threads(const kd_job *job, const kd_gemm_work *work) {
    return parts_of(work, THREAD_PRODUCTS, job->request.problem->key[KD_KEY_COMPUTE_UNITS]);
}

/* Every thread gets as many tasks, so that none is left to finish alone. */
kd_status kd_run_gemm_tasks(const kd_job *job, const kd_gemm_work *work, int64_t most_rows, int64_t row_step,
                            int64_t col_step) {
    const int64_t rows = part_size(work->m, kd_ceil_div(work->m, most_rows), row_step);
    const int64_t threads = useful_threads(job, work), others = kd_ceil_div(work->m, rows) * work->batch;
    const int64_t needed = kd_ceil_div(kd_ceil_div(work->n, KD_GEMM_TASK_COLS) * others, threads);
    const int64_t wanted = threads > 1 ? parts_of(work, TASK_PRODUCTS * threads, TASKS_PER_THREAD) : 1;
    const int64_t across = kd_ceil_div(kd_max(needed, wanted) * threads, others);
    return launch_tasks(job, work, rows, part_size(work->n, across, col_step));
}

typedef struct amx_task {
    int64_t rows, cols, cost; /* of all of a thread's tasks, in products for each k */
} amx_task;

/* The widest tasks that fill whole waves of threads. AMX does a hundred or more products in the time that a
 * core takes to fetch a byte, so a task's operands count beside its area. */
static amx_task shape_amx_task(const kd_gemm_work *work, int64_t down, int64_t threads) {
    enum { COST_OF_A = 150, COST_OF_B = 100 }; /* the fetch of b overlaps the products in part */
    const int64_t rows = part_size(work->m, down, KD_AMX_ROW_STEP),
                  others = kd_ceil_div(work->m, rows) * work->batch;
    const int64_t most_cols = KD_AMX_TASK_SUMS / (rows + KD_AMX_ROW_STEP) / KD_AMX_COL_STEP * KD_AMX_COL_STEP;
    const int64_t waves = kd_ceil_div(kd_ceil_div(work->n, most_cols) * others, threads);
    const int64_t cols = part_size(work->n, waves * threads / others, KD_AMX_COL_STEP);
    return (amx_task){rows, cols, waves * (rows * cols + COST_OF_A * rows + COST_OF_B * cols)};
}

static kd_status run_amx(const kd_job *job, const void *any_work) {
    const kd_gemm_work *work = any_work;
    const int64_t threads = useful_threads(job, work), fewest = kd_ceil_div(work->m, KD_AMX_TASK_ROWS);
    const int64_t most = kd_min(fewest + threads - 1, work->m / (2 * KD_AMX_ROW_STEP));
    amx_task best = shape_amx_task(work, fewest, threads);
    for (int64_t down = fewest + 1; down <= most; down++) {
        const amx_task task = shape_amx_task(work, down, threads);
        if (task.cost < best.cost)
            best = task;
    }
    return launch_tasks(job, work, best.rows, best.cols);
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

static const char *decline_amx(const kd_request *request, uint64_t *workspace_bytes) {
    return request->problem->key[KD_KEY_K] < 1 ? "needs K of 1 or more"
                                               : decline_broadcast(request, workspace_bytes);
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
extern const kd_gemm_kernel kd_gemm_amx_avx512_vnni;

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
#define AMX                                                                      \
    KERNEL("amx", amx, kd_gemm_amx, decline_amx, run_amx,                        \
           "for any number of rows: loads tiles of weights from where they lie", \
           "a and b dense along K; K of 1 or more; i8 weights without block scales")
#define WITH_GEMV(isa) TILED(#isa "_tiled", isa), GEMV(isa)

static const kd_kernel kernels[] = {
    TILED("generic", generic), WITH_GEMV(avx2),        FOLDED(avx2), WITH_GEMV(avx512), FOLDED(avx512),
    WITH_GEMV(avx512_vnni),    BROADCAST(avx512_vnni), AMX};
extern const kd_kernel_list kd_gemm_i8_sm80_kernels;
KD_KERNEL_LIST(kd_gemm_i8_cpu_kernels, kernels, &kd_gemm_i8_sm80_kernels);

static const kd_kernel float_kernels[] = {KD_CPU_KERNELS(kd_gemm_float, run_float)};
KD_KERNEL_LIST(kd_gemm_float_cpu_kernels, float_kernels);
