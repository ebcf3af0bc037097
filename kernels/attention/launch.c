/* The CPU kernels of attention. Splits follow from the sizes alone, so any number of threads gives the same
 * bits. */
#include "arch/cpu_isa.h"
#include "attention/cpu/plan.h"

enum { WANTED_TASKS = 64, FEWEST_SPLIT_KEYS = 3 * KD_CPU_KEY_TILE };

static kd_attention_plan plan_tiles(const int64_t *key, int64_t tile_rows) {
    return (kd_attention_plan){.tile_rows = (int32_t)tile_rows,
                               .tiles = (int32_t)kd_ceil_div(kd_rows_of_kv_head(key), tile_rows),
                               .splits = 1,
                               .split_keys = (int32_t)key[KD_ATTENTION_N]};
}

static kd_attention_plan plan_decode(const int64_t *key) {
    const int64_t row_floats = kd_padded_head(key[KD_ATTENTION_D]) + kd_padded_head(key[KD_ATTENTION_DV]);
    kd_attention_plan plan = plan_tiles(key, kd_min(KD_DECODE_MOST_FLOATS / row_floats, KD_DECODE_MOST_ROWS));
    const int64_t n = key[KD_ATTENTION_N], tiles = kd_max(kd_all_kv_heads(key) * plan.tiles, 1);
    const int64_t splits = kd_min(WANTED_TASKS / tiles, n / FEWEST_SPLIT_KEYS);
    if (splits > 1) {
        plan.split_keys = (int32_t)(kd_ceil_div(n, splits * KD_CPU_KEY_TILE) * KD_CPU_KEY_TILE);
        plan.splits = (int32_t)kd_ceil_div(n, plan.split_keys);
    }
    return plan;
}

static kd_status launch(const kd_job *job, kd_attention_plan plan, const kd_attention_work *work) {
    const kd_attention_code *code = job->request.kernel->variant;
    const int64_t tiles = kd_all_kv_heads(job->request.problem->key) * plan.tiles;
    plan.work = *work;
    plan.partials = job->workspace;
    KD_TRY(kd_launch_tasks(job, code->attend, tiles * plan.splits, &plan, sizeof plan));
    return plan.splits > 1 ? kd_launch_tasks(job, code->join, tiles, &plan, sizeof plan) : KD_OK;
}

static kd_status run_prefill(const kd_job *job, const void *work) {
    return launch(job, plan_tiles(job->request.problem->key, KD_PREFILL_ROWS), work);
}

static const char *size_partials(const kd_request *request, uint64_t *workspace_bytes) {
    const int64_t *key = request->problem->key, splits = plan_decode(key).splits;
    if (splits > 1)
        *workspace_bytes = kd_all_kv_heads(key) * kd_rows_of_kv_head(key) * splits *
                           (KD_PARTIAL_HEADER + key[KD_ATTENTION_DV]) * sizeof(float);
    return NULL;
}

static kd_status run_decode(const kd_job *job, const void *work) {
    return launch(job, plan_decode(job->request.problem->key), work);
}

KD_DECLARE_CPU_CODE(kd_attention_code, kd_attention_prefill);
KD_DECLARE_CPU_CODE(kd_attention_code, kd_attention_decode);

#define DECODE(isa)                                                                       \
    {.name = #isa "_decode",                                                              \
     .summary = KD_ISA_TITLE_##isa ", for few queries: threads share a long row of keys", \
     .constraints = "any call, with some workspace",                                      \
     .needs = KD_ISA_NEEDS_##isa,                                                         \
     .variant = KD_ISA_CODE_##isa(kd_attention_decode),                                   \
     .decline = size_partials,                                                            \
     .run = run_decode}

static const kd_kernel kernels[] = {KD_CPU_KERNELS(kd_attention_prefill, run_prefill), DECODE(avx2),
                                    DECODE(avx512)};

extern const kd_kernel_list kd_attention_gpu_kernels;
KD_KERNEL_LIST(kd_attention_kernels, kernels, &kd_attention_gpu_kernels);
