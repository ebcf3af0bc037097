/* Decides whether a call can be staged, and launches its kd_tiling. */
#include "rows/cut_tiles.h"
#include "rows/grid.h"

#include <string.h>

enum { X, Y, INDICES };
enum { ENTRY_STREAM, ENTRY_STRIDED = 2, ENTRY_STAGED = 5 }; /* as KD_STAGED_ROWS lists them */
enum { FIRST_BYTES = 64 << 10 };                            /* that a compute unit prefetches */

static kd_slabs slabs_of(const kd_request *request) {
    const int64_t *key = request->problem->key;
    int64_t bytes = key[KD_KEY_DTYPE] == KD_F32 ? 4 : 2, cols = key[KD_KEY_COLS], inner = key[KD_KEY_INNER];
    return (kd_slabs){
        key[KD_KEY_ROWS],     cols,         inner, bytes, key[KD_KEY_LAYOUT] == KD_LAYOUT_ALIGNED, true,
        cols * inner * bytes, inner * bytes};
}

static bool meets_in_workspace(const kd_cut *plan) {
    return plan->parts > 1 && !plan->tiling.cluster;
}

/* The request as the op's `stream` or `strided` kernel gets it from a rule without parameters. */
static kd_request sweep_request(const kd_request *request, int32_t params[KD_MAX_PARAMS]) {
    const kd_kernel *kernel =
        &kd_staged_variant_of(request)->op->sweeps[request->problem->key[KD_KEY_INNER] > 1];
    for (int i = 0; i < kernel->param_count; i++)
        params[i] = kernel->params[i].fallback;
    return (kd_request){request->problem, request->target, kernel, params};
}

const char *kd_decline_staged_rows(const kd_request *request, uint64_t *workspace_bytes) {
    const kd_staged_variant *variant = kd_staged_variant_of(request);
    const char *reason = variant->op->decline ? variant->op->decline(request) : NULL;
    if (reason)
        return reason;
    if (request->problem->key[KD_KEY_LAYOUT] == KD_LAYOUT_STRIDED)
        return "needs a dense layout";
    kd_slabs x = slabs_of(request);
    if (!x.slabs || !x.cols || !x.inner)
        return "needs elements to make a tile of";
    reason = variant->staging == KD_STAGE_WHOLE ? kd_decline_whole_rows(request, &x) : NULL;
    if (reason)
        return reason;
    int32_t params[KD_MAX_PARAMS];
    kd_request sweep = sweep_request(request, params);
    reason = kd_decline_gpu_rows(&sweep, workspace_bytes);
    if (variant->staging == KD_STAGE_STREAM) {
        kd_cut plan = kd_cut_tiles(request, &x);
        int64_t partials = meets_in_workspace(&plan) ? (plan.parts + 1) * x.slabs * x.inner : 0;
        *workspace_bytes = kd_max((int64_t)*workspace_bytes, partials * (int64_t)sizeof(kd_row_partial));
    }
    return reason;
}

/* Whether an operand that moves in runs has the strides that they assume. */
static bool suits_runs(const kd_space *space, int operand, const kd_slabs *x, const kd_tiling *tiling) {
    int64_t col_bytes = space->dim[KD_COL].stride[operand] * x->element_bytes;
    int64_t slab_bytes = space->dim[KD_ROW].stride[operand] * x->element_bytes;
    if (tiling->run_kind != KD_RUN_PER_COL && col_bytes != x->inner * x->element_bytes)
        return false;
    int64_t pitch = tiling->run_kind == KD_RUN_PER_COL ? col_bytes : slab_bytes;
    return tiling->run_kind == KD_ONE_RUN ||
           (pitch <= INT32_MAX && (pitch - tiling->run_pitch) % KD_VEC_BYTES == 0);
}

/* Whether an operand that has one value a row has them in the rows' order. */
static bool follows_rows(const kd_space *space, int operand) {
    return !space->operand[operand].data ||
           ((space->inner.size == 1 || space->inner.stride[operand] == 1) &&
            (space->rows.count == 1 || space->dim[KD_ROW].stride[operand] == space->inner.size));
}

static bool can_stage(const kd_request *request, const kd_space *space, const kd_slabs *x,
                      const kd_cut *plan) {
    const kd_staged_op *op = kd_staged_variant_of(request)->op;
    if (space->rows.rank > 1 || plan->tiles > INT32_MAX ||
        plan->tiling.span / plan->tiling.cols > INT32_MAX || (op->needs_sweep && op->needs_sweep(space)))
        return false;
    return suits_runs(space, X, x, &plan->tiling) &&
           (kd_writes_tiles(request) ? suits_runs(space, Y, x, &plan->tiling)
                                     : follows_rows(space, Y) && follows_rows(space, INDICES));
}

static const char *end_of(const kd_space *space, int operand) {
    int64_t last = (space->rows.count - 1) * space->dim[KD_ROW].stride[operand] +
                   (space->cols.count - 1) * space->dim[KD_COL].stride[operand] +
                   (space->inner.size - 1) * space->inner.stride[operand];
    return space->operand[operand].data + (last + 1) * space->operand[operand].element_bytes;
}

static bool lies_among_x(const kd_space *space, int operand) {
    uintptr_t start = (uintptr_t)space->operand[operand].data;
    return start && start < (uintptr_t)end_of(space, X) &&
           (uintptr_t)end_of(space, operand) > (uintptr_t)space->operand[X].data;
}

static kd_status launch_sweep(const kd_job *job, const kd_space *space) {
    int32_t params[KD_MAX_PARAMS];
    kd_job sweep = *job;
    sweep.request = sweep_request(&job->request, params);
    sweep.functions += space->inner.size > 1 ? ENTRY_STRIDED : ENTRY_STREAM;
    return kd_launch_gpu_rows(&sweep, space);
}

/* The work follows the tiling in memory, as in KD_STAGED_CALL. */
typedef struct staged_call {
    kd_tiling tiling;
    kd_row_work work;
} staged_call;

static kd_status launch(const kd_job *job, const kd_cut *plan, staged_call *call) {
    int64_t layers = kd_ceil_div(plan->tiles, MAX_GRID_Y);
    call->tiling = plan->tiling;
    call->tiling.tiles = plan->tiles;
    call->tiling.groups_y = kd_ceil_div(plan->tiles, layers);
    call->tiling.first_tiles =
        kd_ceil_div(compute_units(&job->request) * FIRST_BYTES, plan->shared_bytes * plan->parts);
    kd_grid grid = {plan->parts,        call->tiling.groups_y, layers,     plan->tiling.threads,
                    plan->shared_bytes, plan->tiling.cluster,  .pdl = true};
    bool wide = call->work.space.operand[X].dtype == KD_F32;
    return kd_launch(job, ENTRY_STAGED + 2 * plan->build + wide, grid, call);
}

/* One launch leaves partials, and a second merges them with a thread for each. It gives the results, or one
 * partial a row from which a third does. */
static kd_status launch_in_parts(const kd_job *job, const kd_slabs *x, kd_cut *plan, staged_call *call) {
    kd_row_partial *partials = job->workspace, *merged = partials + plan->parts * x->slabs * x->inner;
    plan->tiling.partials_out = partials;
    KD_TRY(launch(job, plan, call));

    plan->tiling.partials_out = NULL;
    plan->tiling.partials_in = partials;
    plan->tiling.parts_in = plan->parts;
    if (kd_writes_tiles(&job->request) && plan->parts <= 2 * (int64_t)plan->tiling.sharers)
        return launch(job, plan, call);

    kd_cut merge = kd_cut_merge(x, plan->parts);
    merge.tiling.partials_in = partials;
    merge.tiling.parts_in = plan->parts;
    merge.tiling.partials_out = kd_writes_tiles(&job->request) ? merged : NULL;
    KD_TRY(launch(job, &merge, call));

    plan->tiling.partials_in = merged;
    plan->tiling.parts_in = 1;
    return kd_writes_tiles(&job->request) ? launch(job, plan, call) : KD_OK;
}

kd_status kd_launch_staged_rows(const kd_job *job, const void *work) {
    const kd_request *request = &job->request;
    const kd_space *space = work;
    const int64_t *slab_stride = space->dim[KD_ROW].stride;
    kd_slabs x = slabs_of(request);
    x.packed = x.slabs == 1 || (slab_stride[X] == x.cols * x.inner &&
                                (!kd_writes_tiles(request) || slab_stride[Y] == slab_stride[X]));
    x.slab_bytes = slab_stride[X] * x.element_bytes;
    x.col_bytes = space->dim[KD_COL].stride[X] * x.element_bytes;
    kd_cut plan = kd_cut_tiles(request, &x);
    if (!can_stage(request, space, &x, &plan))
        return launch_sweep(job, space);

    plan.tiling.readable_end =
        lies_among_x(space, Y) || lies_among_x(space, INDICES) ? NULL : end_of(space, X);
    staged_call call; /* too large to clear on every call */
    memcpy(&call.work, work, kd_staged_variant_of(request)->op->rows->work_bytes);
    return meets_in_workspace(&plan) ? launch_in_parts(job, &x, &plan, &call) : launch(job, &plan, &call);
}
