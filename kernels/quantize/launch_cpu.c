/* The CPU kernels of quantize. */
#include "rows/launch_cpu.h"
#include "kernel.h"
#include "quantize/cpu/blocks.h"

enum { TILE_FLOATS = 32 << 10, BLOCKS_PER_TASK = 512 };

KD_DECLARE_CPU_CODE(kd_row_kernel, kd_quantize_rows);

static kd_status run_rows(const kd_job *job, const void *work) {
    kd_row_op op = {sizeof(kd_quantize_work), .measures = !((const kd_quantize_work *)work)->given,
                    .fills_rows = true, .tile_floats = TILE_FLOATS};
    return kd_run_rows(job, job->request.kernel->variant, work, op);
}

typedef struct blocks_plan {
    const kd_quantize_blocks *code;
    kd_space space;
} blocks_plan;

static void quantize_blocks(const void *args, int64_t task, void *scratch) {
    (void)scratch;
    const blocks_plan *plan = args;
    const kd_dims *rows = &plan->space.rows;
    int64_t end = kd_min((task + 1) * BLOCKS_PER_TASK, rows->count);
    for (int64_t first = task * BLOCKS_PER_TASK, count; first < end; first += count) {
        count = kd_min(end - first, rows->dim[0].size - first % rows->dim[0].size);
        plan->code->run(&plan->space, first, count);
    }
}

static const char *decline_blocks(const kd_request *request, uint64_t *workspace_bytes) {
    (void)workspace_bytes;
    const int64_t *key = request->problem->key;
    if (key[KD_KEY_PER] != KD_PER_32 || key[KD_KEY_GIVEN] || key[KD_KEY_ZERO])
        return "computes symmetric scales per block of 32 only";
    return key[KD_KEY_LAYOUT] == KD_LAYOUT_STRIDED ? "needs dense rows" : NULL;
}

static kd_status run_blocks(const kd_job *job, const void *work) {
    blocks_plan plan = {job->request.kernel->variant, ((const kd_quantize_work *)work)->space};
    return kd_launch_tasks(job, quantize_blocks, kd_ceil_div(plan.space.rows.count, BLOCKS_PER_TASK), &plan,
                           sizeof plan);
}

#define BLOCKS(isa)                                                       \
    {.name = #isa "_blocks",                                              \
     .summary = KD_ISA_TITLE_##isa ", with each block held in registers", \
     .constraints = "per=32, computed and symmetric; dense rows",         \
     .needs = KD_ISA_NEEDS_##isa,                                         \
     .variant = KD_ISA_CODE_##isa(kd_quantize_blocks),                    \
     .decline = decline_blocks,                                           \
     .run = run_blocks}

static const kd_kernel kernels[] = {KD_ROW_KERNELS(kd_quantize_rows, run_rows), BLOCKS(avx2), BLOCKS(avx512)};
KD_KERNEL_LIST(kd_quantize_cpu_kernels, kernels);
