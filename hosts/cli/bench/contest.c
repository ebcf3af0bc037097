#include "bench/contest.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

candidate_name name_of(const candidate *who) {
    candidate_name name;
    snprintf(name.text, sizeof name.text, "%s%s%s", who->kernel, who->params[0] ? " " : "", who->params);
    return name;
}

static void enter(contest *match, const kd_choice *choice) {
    candidate who = candidate_of(choice);
    for (int i = 0; i < match->count; i++)
        if (same_candidate(&match->trials[i].who, &who))
            return;
    match->trials = resize(match->trials, (size_t)match->count + 1, sizeof *match->trials);
    match->trials[match->count++] = (trial){.who = who};
}

/* Enters each combination of values for the parameters from `next` on. */
static void enter_kernel(contest *match, const kd_kernel_info *kernel, int next, candidate who) {
    if (next == kernel->param_count) {
        kd_choice choice;
        if (choose(match->on, match->task->full, &who, &choice) == KD_OK)
            enter(match, &choice);
        return;
    }
    const kd_param_info *param = &kernel->params[next];
    size_t used = strlen(who.params);
    for (int i = -1; i < param->candidate_count; i++) {
        snprintf(who.params + used, sizeof who.params - used, " %s=%d", param->name,
                 i < 0 ? param->fallback : param->candidates[i]);
        enter_kernel(match, kernel, next + 1, who);
    }
}

static void enter_everyone(contest *match) {
    kd_kernel_info kernel = {.size = sizeof kernel};
    for (int index = 0; api->kernel_info(match->on->context, match->task->op, index, &kernel) == KD_OK;
         index++) {
        candidate who = {0};
        snprintf(who.kernel, sizeof who.kernel, "%s", kernel.name);
        if (kernel.available)
            enter_kernel(match, &kernel, 0, who);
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

int open_contest(const session *on, const problem *task, bool everyone, contest *match) {
    *match = (contest){.on = on, .task = task, .cold_bytes = bytes_that_empty_caches(on)};
    kd_choice choice;
    TRY(checked(choose(on, task->full, &task->forced, &choice)));
    enter(match, &choice);
    if (everyone && !task->forced.kernel[0])
        enter_everyone(match);

    set_message_place(task->brief);
    int status = conformance_checked(
        kd_workload_create(api, on->context, task->full, match->cold_bytes, &match->workload));
    set_message_place(NULL);
    if (!status)
        match->info = kd_workload_describe(match->workload);
    return status;
}

void close_contest(contest *match) {
    api->stream_synchronize(match->on->context, match->on->call.stream);
    kd_workload_destroy(match->workload);
    if (match->evictor)
        api->release(match->on->context, match->evictor);
    free(match->trials);
}

int blame(const contest *match, const trial *entry, int status) {
    if (status)
        warn("that was %s, on %s", name_of(&entry->who).text, match->task->brief);
    return status;
}

int check_trial(contest *match, trial *entry) {
    kd_call call = forcing(match->on->call, &entry->who);
    TRY(blame(match, entry, conformance_checked(kd_workload_verify(match->workload, &call, &entry->error))));
    entry->wrong = !(entry->error <= 1);
    if (entry->wrong)
        warn("%s gives a WRONG result for %s: %s", name_of(&entry->who).text, match->task->brief,
             kd_conformance_error());
    return 0;
}

int measure_trial(contest *match, trial *entry) {
    TRY(check_trial(match, entry));
    if (entry->wrong)
        return 0;
    TRY(probe_trial(match, entry));
    return time_trials(match, &entry, 1, 7);
}
