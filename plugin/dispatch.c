/* The way from a validated call to its kernel's launches. */
#include "context.h"
#include "error.h"

enum { WORKSPACE_ALIGNMENT = 256 };

static void align_workspace(kd_call *call) {
    uint64_t skipped = -(uintptr_t)call->workspace % WORKSPACE_ALIGNMENT;
    if (!call->workspace || call->workspace_bytes <= skipped) {
        call->workspace_bytes = 0;
        return;
    }
    call->workspace = (char *)call->workspace + skipped;
    call->workspace_bytes -= skipped;
    /* Memory beyond the fixed size must not change the choice, which explain has to predict. */
    if (call->workspace_bytes > KD_WORKSPACE_BYTES)
        call->workspace_bytes = KD_WORKSPACE_BYTES;
}

kd_status kd_dispatch(kd_context *context, kd_problem *problem, const void *work, const kd_call *their_call) {
    kd_device *device = context->device;
    problem->key[KD_KEY_COMPUTE_UNITS] = device->info.compute_units;
    if (problem->op->check)
        KD_TRY(problem->op->check(problem));

    kd_call call = *their_call;
    align_workspace(&call);
    bool dry_run = call.flags & KD_CALL_DRY_RUN;
    if (!dry_run)
        KD_TRY(kd_context_require_device(context));

    kd_selection selection;
    KD_TRY(kd_select(context->selector, problem, &call, &selection));
    if (dry_run || !work)
        return KD_OK;

    kd_functions *functions = context->functions[problem->op->id];
    kd_job job = {.request = {problem, device->target, selection.kernel, selection.params},
                  .device = device,
                  .functions = functions ? functions[selection.kernel_index] : NULL,
                  .stream = call.stream,
                  .workspace = call.workspace};
    return selection.kernel->run(&job, work);
}

kd_status kd_launch(const kd_job *job, int entry, kd_grid grid, const void *args) {
    grid.y += !grid.y;
    grid.z += !grid.z;
    if (!grid.shared_bytes)
        grid.shared_bytes = job->request.kernel->entries[entry].shared_bytes;
    return job->device->driver->launch(job->device, job->functions[entry], &grid, args, job->stream);
}

kd_status kd_tile_map(const kd_job *job, const kd_tile_source *source, void *map) {
    return job->device->driver->tile_map(job->device, source, map);
}
