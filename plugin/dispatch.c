/* The way from a validated call to its kernel's launches. */
#include "context.h"
#include "error.h"

static int64_t compute_units_for(const kd_device *device, const kd_call *call) {
    const bool is_limited = call->threads && device->target->kind == KD_DEVICE_CPU;
    return is_limited ? kd_min(call->threads, device->info.compute_units) : device->info.compute_units;
}

kd_status kd_dispatch(kd_context *context, kd_problem *problem, const void *work, const kd_call *call) {
    kd_device *device = context->device;
    problem->key[KD_KEY_COMPUTE_UNITS] = compute_units_for(device, call);
    KD_TRY(kd_problem_check(problem));

    bool dry_run = call->flags & KD_CALL_DRY_RUN;
    if (!dry_run)
        KD_TRY(kd_context_require_device(context));

    kd_selection selection;
    KD_TRY(kd_select(context->selector, problem, call, &selection));
    if (dry_run || !work)
        return KD_OK;

    const kd_functions *functions = &context->functions[problem->op->id];
    kd_job job = {.request = {problem, device->target, selection.kernel, selection.params},
                  .device = device,
                  .functions =
                      functions->at ? functions->at + selection.kernel_index * functions->stride : NULL,
                  .stream = call->stream,
                  .workspace = call->workspace};
    return selection.kernel->run(&job, work);
}

kd_status kd_launch(const kd_job *job, int entry, kd_grid grid, const void *args) {
    grid.y += !grid.y;
    grid.z += !grid.z;
    if (!grid.shared_bytes)
        grid.shared_bytes = job->request.kernel->entries[entry].shared_bytes;
    return job->device->driver->launch(job->device, job->functions[entry], &grid, args, job->stream);
}

kd_status kd_fault_record(const kd_job *job, kd_index_fault **record) {
    return job->device->driver->fault_record(job->device, job->stream, record);
}

kd_status kd_tma_descriptor(const kd_job *job, const kd_tma_source *source, void *map) {
    return job->device->driver->tma_descriptor(job->device, source, map);
}
