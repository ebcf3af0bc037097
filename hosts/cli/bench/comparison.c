#include "bench/comparison.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

candidate_name name_of(const candidate *who) {
    candidate_name name;
    snprintf(name.text, sizeof name.text, "%s%s%s", who->kernel, who->params[0] ? " " : "", who->params);
    return name;
}

static void add_trial(comparison *compared, const kd_choice *choice) {
    candidate who = candidate_of(choice);
    for (int i = 0; i < compared->count; i++)
        if (same_candidate(&compared->trials[i].who, &who))
            return;
    compared->trials = resize(compared->trials, (size_t)compared->count + 1, sizeof *compared->trials);
    compared->trials[compared->count++] = (trial){.who = who, .fastest = INFINITY};
}

/* Adds each combination of values for the parameters from `next` on. */
static void add_kernel(comparison *compared, const kd_kernel_info *kernel, int next, candidate who) {
    if (next == kernel->param_count) {
        kd_choice choice;
        if (choose(compared->on, compared->task->full, &who, &choice) == KD_OK)
            add_trial(compared, &choice);
        return;
    }
    const kd_param_info *param = &kernel->params[next];
    size_t used = strlen(who.params);
    for (int i = -1; i < param->candidate_count; i++) {
        snprintf(who.params + used, sizeof who.params - used, " %s=%d", param->name,
                 i < 0 ? param->fallback : param->candidates[i]);
        add_kernel(compared, kernel, next + 1, who);
    }
}

static void add_every_kernel(comparison *compared) {
    kd_kernel_info kernel = {.size = sizeof kernel};
    for (int index = 0; api->kernel_info(compared->on->context, compared->task->op, index, &kernel) == KD_OK;
         index++) {
        candidate who = {0};
        snprintf(who.kernel, sizeof who.kernel, "%s", kernel.name);
        if (kernel.available)
            add_kernel(compared, &kernel, 0, who);
    }
}

static uint64_t bytes_that_empty_caches(const session *on) {
    /* Behind the L2 that HIP reports, some AMD cards have up to 256 MiB of Infinity Cache. */
    uint64_t least = (uint64_t)(on->device.kind == KD_DEVICE_HIP ? 512 : 16) << 20;
    uint64_t wanted = 3 * on->device.cache_bytes > least ? 3 * on->device.cache_bytes : least, unused = 0;
    if (api->memory_free(on->context, &unused) == KD_OK && wanted > unused / 4)
        wanted = unused / 4;
    return on->device.simulated ? 0 : wanted;
}

int open_comparison(const session *on, const problem *task, bool all_kernels, comparison *compared) {
    *compared = (comparison){.on = on, .task = task, .cold_bytes = bytes_that_empty_caches(on)};
    kd_choice choice;
    TRY(checked(choose(on, task->full, &task->forced, &choice)));
    add_trial(compared, &choice);
    if (all_kernels && !task->forced.kernel[0])
        add_every_kernel(compared);
    return 0;
}

int load_workload(comparison *compared) {
    const problem *task = compared->task;
    set_message_place(task->brief);
    int status = conformance_checked(kd_workload_create(api, compared->on->context, task->full,
                                                        compared->cold_bytes, &compared->workload));
    set_message_place(NULL);
    if (!status)
        compared->info = kd_workload_describe(compared->workload);
    return status;
}

void close_comparison(comparison *compared) {
    api->stream_synchronize(compared->on->context, compared->on->call.stream);
    kd_workload_destroy(compared->workload);
    if (compared->evictor)
        api->release(compared->on->context, compared->evictor);
    free(compared->trials);
}

int blame(const comparison *compared, const trial *entry, int status) {
    if (status)
        warn("that was %s, on %s", name_of(&entry->who).text, compared->task->brief);
    return status;
}

int check_trial(comparison *compared, trial *entry) {
    kd_call call = forcing(compared->on->call, &entry->who);
    TRY(blame(compared, entry,
              conformance_checked(kd_workload_verify(compared->workload, &call, &entry->error))));
    entry->wrong = !(entry->error <= 1);
    if (entry->wrong)
        warn("%s gives a WRONG result for %s: %s", name_of(&entry->who).text, compared->task->brief,
             kd_conformance_error());
    return 0;
}
