/* Launches gemm_experts and gemm_glu on the CPU. One task adds all the slots that are mixed, in the order of
 * their experts, so the number of threads changes no result. */
#include "arch/cpu_isa.h"
#include "gemm/cpu/experts.h"

enum { TASKS_PER_THREAD = 4, MOST_TOKENS = 1 << 30 };

typedef struct variant {
    const kd_gemm_kernel *blocks, *floats;
    int most_rows;
    const kd_gemm_kernel *i8_gemv, *i8_tiled; /* the former is optional */
} variant;

/* gemm_i8's GEMV needs dense rows, and room for all those of a. */
static bool suits_i8_gemv(const kd_experts_work *work) {
    return work->a.col == 1 && work->weight_col == 1 &&
           kd_ceil_div(work->k, KD_PIECE) * (KD_GEMV_TASK_ROWS + 1) <= KD_GEMV_PIECES;
}

static kd_status run(const kd_job *job, const void *untyped) {
    const kd_experts_work *work = untyped;
    const variant *v = job->request.kernel->variant;
    const bool floats = work->format >= KD_FLOAT_FORMATS;
    kd_experts_plan plan = {floats ? v->floats : v->blocks, floats ? KD_FLOAT_TASK_ROWS : v->most_rows,
                            KD_EXPERT_TASK_COLS >> work->gated, 1};
    if (work->format == KD_I8_ROWS)
        plan.kernel = v->i8_gemv && suits_i8_gemv(work) ? v->i8_gemv : v->i8_tiled;
    const int64_t threads = job->request.problem->key[KD_KEY_COMPUTE_UNITS];
    const int64_t wanted = threads > 1 ? TASKS_PER_THREAD * threads : 1;
    if (!work->mix.data)
        plan.parts = kd_min(kd_ceil_div(wanted, kd_ceil_div(work->n, plan.cols)), kd_max(work->experts, 1));
    while (plan.cols > KD_GROUP_WEIGHTS && kd_ceil_div(work->n, plan.cols) * plan.parts < threads)
        plan.cols /= 2;
    const int64_t tasks = kd_ceil_div(work->n, plan.cols) * plan.parts;
    for (int64_t first = 0; first < work->m; first += MOST_TOKENS) {
        plan.work = kd_slice_tokens(*work, first, kd_min(work->m - first, MOST_TOKENS));
        KD_TRY(kd_launch_tasks(job, kd_run_experts_task, tasks, &plan, sizeof plan));
    }
    return KD_OK;
}

extern const kd_gemm_kernel kd_gemm_quant_generic;
KD_DECLARE_CPU_CODE(kd_gemm_kernel, kd_quant_gemv), kd_quant_gemv_avx512_vnni;
KD_DECLARE_CPU_CODE(kd_gemm_kernel, kd_quant_tiled), kd_quant_tiled_avx512_vnni;
KD_DECLARE_CPU_CODE(kd_gemm_kernel, kd_gemm_float);
KD_DECLARE_CPU_CODE(kd_gemm_kernel, kd_gemm_gemv), kd_gemm_gemv_avx512_vnni;
KD_DECLARE_CPU_CODE(kd_gemm_kernel, kd_gemm_tiled), kd_gemm_tiled_avx512_vnni;

#define KERNEL(id, isa, float_isa, code, rows, i8_gemv)                                                 \
    {.name = (id),                                                                                      \
     .summary = KD_ISA_TITLE_##isa ": gemm_quant's kernel of this name, on each expert's tokens",       \
     .constraints = "any call",                                                                         \
     .needs = KD_ISA_NEEDS_##isa,                                                                       \
     .variant = &(const variant){KD_ISA_CODE_##isa(code), KD_ISA_CODE_##float_isa(kd_gemm_float), rows, \
                                 i8_gemv, KD_ISA_CODE_##isa(kd_gemm_tiled)},                            \
     .run = run}
#define BOTH(isa, float_isa)                                                                                 \
    KERNEL(#isa "_gemv", isa, float_isa, kd_quant_gemv, KD_GEMV_TASK_ROWS, KD_ISA_CODE_##isa(kd_gemm_gemv)), \
        KERNEL(#isa "_tiled", isa, float_isa, kd_quant_tiled, KD_TILED_ROWS, NULL)

static const kd_kernel kernels[] = {KERNEL("generic", generic, generic, kd_gemm_quant, KD_TILED_ROWS, NULL),
                                    BOTH(avx2, avx2), BOTH(avx512, avx512), BOTH(avx512_vnni, avx512)};
KD_KERNEL_LIST(kd_gemm_experts_cpu_kernels, kernels);
KD_KERNEL_LIST(kd_gemm_glu_cpu_kernels, kernels);
