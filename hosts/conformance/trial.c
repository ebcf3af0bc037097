#include "trial.h"

#include "expect.h"
#include "random.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct trial {
    const kd_rig *rig;
    kd_case *c;
    const kd_trial_plan *plan;
    const kd_tensor *views[KD_SLOTS];
    kd_region regions[KD_SLOTS];
    uint8_t *seen[KD_SLOTS];  /* each image, as it came back */
    uint8_t *owned[KD_SLOTS]; /* marks an output's elements in its image; NULL if it has no gaps */
    bool prepared;
    kd_choice choice;
    char first_kernel[sizeof((kd_choice){0}.kernel)]; /* to give a right result, whose digest follows */
    uint64_t first_digest;
} trial;

static void report(const trial *t, const char *kernel, double worst, const char *fault, int64_t faults) {
    char *text = NULL;
    size_t length;
    if (faults) {
        FILE *to = kd_or_exit(open_memstream(&text, &length));
        fprintf(to, "%s%s%s%s%s: %s", t->c->op->name, kernel ? " on " : "", kernel ? kernel : "",
                kernel && *t->choice.params ? " with " : "", kernel ? t->choice.params : "", fault);
        if (faults > 1)
            fprintf(to, "; %" PRId64 " faults in all", faults);
        fprintf(to, "%s%s\n", *t->choice.problem ? "\n  " : "", t->choice.problem);
        kd_case_describe(t->c, to);
        fclose(to);
    }
    t->plan->report(t->plan->user, kernel, worst, text);
    free(text);
}

static void report_unblamed(const trial *t, const kd_verdict *verdict) {
    if (verdict->wrong)
        report(t, NULL, INFINITY, verdict->first_wrong, verdict->wrong);
}

static uint8_t *mark_elements(kd_case *c, const kd_buffer *out) {
    int64_t size = kd_bytes(out->dtype, 1);
    kd_lanes all = kd_whole(out->shape);
    if (all.length * size == kd_span_bytes(out))
        return NULL;
    uint8_t *owned = KD_SCRATCH(c, uint8_t, out->image_bytes);
    for (kd_walk walk = kd_walk_lane(out, &all, 0); walk.index < all.length; kd_step(&walk))
        memset(owned + out->lead_bytes + walk.offset * size, 1, (size_t)size);
    return owned;
}

/* Waits until a kernel accepts the case, since the reference is the costly part. */
static kd_status prepare(trial *t) {
    t->prepared = true;
    kd_verdict verdict = {0};
    kd_compute_expectations(t->c, &verdict);
    report_unblamed(t, &verdict);
    for (int slot = 0; slot < KD_SLOTS; slot++) {
        if (!kd_owns(t->c, slot))
            continue;
        const kd_buffer *buffer = t->c->tensor[slot];
        t->seen[slot] = KD_SCRATCH(t->c, uint8_t, buffer->image_bytes);
        if (buffer->output)
            t->owned[slot] = mark_elements(t->c, buffer);
        else
            KD_TRY(kd_upload(t->rig, buffer, &t->regions[slot]));
    }
    return KD_OK;
}

static bool is_output(const trial *t, int slot) {
    return kd_owns(t->c, slot) && t->c->tensor[slot]->output;
}

/* The first byte in [from, to) that changed and belongs to no result, or -1. */
static int64_t find_stray_write(const trial *t, int slot, int64_t from, int64_t to) {
    const uint8_t *before = t->c->tensor[slot]->image, *after = t->seen[slot], *owned = t->owned[slot];
    if (!owned && memcmp(before + from, after + from, (size_t)(to - from)) == 0)
        return -1;
    for (int64_t at = from; at < to; at++)
        if (before[at] != after[at] && !(owned && owned[at]))
            return at;
    return -1;
}

static void judge_output(const trial *t, int slot, kd_verdict *verdict) {
    const kd_buffer *out = t->c->tensor[slot];
    int named = slot; /* in place, the slot may be an input's */
    while (t->c->tensor[named] != out || !(t->c->op->fields[named].role & KD_OUTPUT))
        named++;
    const uint8_t *elements = t->seen[slot] + out->lead_bytes;
    for (const kd_expectation *next = out->expected; next != out->expected + out->expected_count; next++)
        kd_judge(verdict, t->c, named, next, kd_decode(out->dtype, elements, next->offset));

    int64_t end = out->lead_bytes + kd_span_bytes(out);
    int64_t stray = find_stray_write(t, slot, 0, t->owned[slot] ? end : out->lead_bytes);
    if (stray < 0)
        stray = find_stray_write(t, slot, end, out->image_bytes);
    if (stray >= 0)
        kd_fault(verdict, "it wrote outside %s, at byte %" PRId64 " from its start",
                 t->c->op->fields[named].name, stray - out->lead_bytes);
}

static kd_status poison_outputs(const trial *t, const kd_call *call, uint8_t poison) {
    for (int slot = 0; slot < KD_SLOTS; slot++) {
        if (!is_output(t, slot))
            continue;
        const kd_buffer *out = t->c->tensor[slot];
        if (!out->has_values)
            memset(out->image, poison, (size_t)out->image_bytes);
        KD_TRY(kd_upload(t->rig, out, &t->regions[slot]));
    }
    return KD_ASK(t->rig, fill, t->rig->workspace, poison, call->workspace_bytes + KD_WORKSPACE_GUARD,
                  t->rig->stream);
}

static kd_status call_and_wait(const trial *t, const kd_call *call, kd_verdict *verdict) {
    const kd_rig *rig = t->rig;
    kd_status status = kd_relay(rig->api, kd_case_call(rig->api, rig->context, t->c, t->views, call));
    if (status == KD_OK)
        status = KD_ASK(rig, stream_synchronize, rig->stream);
    if (t->c->drops_rows && status == KD_OK)
        kd_fault(verdict, "it did not report an index that is out of range");
    return t->c->drops_rows && status == KD_INVALID_ARGUMENT ? KD_OK : status;
}

static kd_status run_once(const trial *t, const kd_call *call, uint8_t poison, kd_verdict *verdict) {
    const kd_rig *rig = t->rig;
    KD_TRY(poison_outputs(t, call, poison));
    KD_TRY(call_and_wait(t, call, verdict));
    for (int slot = 0; slot < KD_SLOTS; slot++)
        if (is_output(t, slot))
            KD_TRY(kd_download(rig, t->c->tensor[slot], &t->regions[slot], t->seen[slot]));
    uint8_t *guard = KD_SCRATCH(t->c, uint8_t, KD_WORKSPACE_GUARD);
    KD_TRY(KD_ASK(rig, copy, guard, rig->workspace + call->workspace_bytes, KD_WORKSPACE_GUARD, rig->stream));
    KD_TRY(KD_ASK(rig, stream_synchronize, rig->stream));

    for (int slot = 0; slot < KD_SLOTS; slot++)
        if (is_output(t, slot))
            judge_output(t, slot, verdict);
    bool intact = guard[0] == poison && memcmp(guard, guard + 1, KD_WORKSPACE_GUARD - 1) == 0;
    if (!intact)
        kd_fault(verdict, "it wrote past its %" PRIu64 " bytes of workspace", call->workspace_bytes);
    return KD_OK;
}

/* The repeat has other poison, so it also finds results that were never written, or depend on old memory. */
static kd_status run_and_compare(trial *t, const kd_call *call, bool repeat, kd_verdict *verdict) {
    KD_TRY(run_once(t, call, t->c->poison, verdict));
    if (repeat && !verdict->wrong) {
        uint64_t digest = verdict->digest;
        verdict->digest = 0;
        KD_TRY(run_once(t, call, t->c->poison ^ 0x84, verdict));
        if (verdict->digest != digest)
            kd_fault(verdict, "a second run gave other bits");
    }
    if (verdict->wrong || !t->c->same_bits)
        return KD_OK;
    if (!*t->first_kernel) {
        memcpy(t->first_kernel, t->choice.kernel, sizeof t->first_kernel);
        t->first_digest = verdict->digest;
    } else if (verdict->digest != t->first_digest) {
        kd_fault(verdict, "its bits differ from those of %s", t->first_kernel);
    }
    return KD_OK;
}

/* With `kernel` NULL the config chooses. The run gets just the workspace that the choice asks for. */
static kd_status try_kernel(trial *t, const char *kernel, const char *params, bool repeat) {
    const kd_rig *rig = t->rig;
    t->choice = (kd_choice){.size = sizeof t->choice};
    kd_call call = {.size = sizeof call,
                    .stream = rig->stream,
                    .workspace = rig->workspace,
                    .kernel = kernel,
                    .params = params,
                    .choice = &t->choice,
                    .flags = KD_CALL_DRY_RUN};
    if (kernel || t->plan->selected_only || kd_one_in(t->c, 2))
        call.workspace_bytes = rig->device.workspace_bytes;
    kd_status status = kd_relay(rig->api, kd_case_call(rig->api, rig->context, t->c, t->views, &call));
    if (status == KD_UNSUPPORTED && kernel && strcmp(kernel, "generic") != 0)
        return KD_OK;

    kd_verdict verdict = {0};
    call.flags = 0;
    call.workspace_bytes = t->choice.workspace_bytes;
    if (status == KD_OK && !t->prepared)
        status = prepare(t);
    if (status == KD_OK)
        status = run_and_compare(t, &call, repeat, &verdict);
    if (*t->choice.kernel)
        kernel = t->choice.kernel;
    if (status != KD_OK)
        report(t, kernel, INFINITY, kd_conformance_error(), 1);
    else if (verdict.wrong || kd_element_count(t->c->tensor[0]->shape) > 0)
        report(t, kernel, verdict.worst, verdict.first_wrong, verdict.wrong);
    return status == KD_DEVICE_LOST ? status : KD_OK;
}

/* Draws a value for each parameter, but gives the one numbered `param` its candidate numbered `candidate`. */
static kd_status try_params(trial *t, const kd_kernel_info *kernel, int param, int candidate) {
    char params[sizeof t->choice.params] = "";
    FILE *to = kd_or_exit(fmemopen(params, sizeof params, "w"));
    uint64_t seed = t->c->order_seed;
    for (int i = 0; i < kernel->param_count; i++) {
        const kd_param_info *info = &kernel->params[i];
        if (info->candidate_count == 0)
            continue;
        int drawn = (int)(kd_next_random(&seed) % (uint64_t)info->candidate_count);
        fprintf(to, "%s=%d ", info->name, info->candidates[i == param ? candidate : drawn]);
    }
    fclose(to);
    return try_kernel(t, kernel->name, params, false);
}

static kd_status try_variants(trial *t, const kd_kernel_info *kernel) {
    KD_TRY(try_kernel(t, kernel->name, NULL, t->plan->thorough));
    if (!t->plan->thorough)
        return kernel->param_count > 0 ? try_params(t, kernel, -1, 0) : KD_OK;
    for (int param = 0; param < kernel->param_count; param++)
        for (int candidate = 0; candidate < kernel->params[param].candidate_count; candidate++)
            KD_TRY(try_params(t, kernel, param, candidate));
    return KD_OK;
}

static kd_status try_kernels(trial *t) {
    const kd_rig *rig = t->rig;
    kd_kernel_info kernel = {.size = sizeof kernel};
    for (int i = 0; rig->api->kernel_info(rig->context, t->c->op->name, i, &kernel) == KD_OK; i++)
        if (kernel.available && (!t->plan->kernel || strcmp(kernel.name, t->plan->kernel) == 0))
            KD_TRY(try_variants(t, &kernel));
    if (t->plan->thorough && !t->plan->kernel)
        KD_TRY(try_kernel(t, NULL, NULL, false));
    return KD_OK;
}

static kd_status check_inputs(const trial *t) {
    kd_verdict verdict = {0};
    for (int slot = 0; slot < KD_SLOTS; slot++) {
        if (!kd_owns(t->c, slot) || is_output(t, slot))
            continue;
        const kd_buffer *input = t->c->tensor[slot];
        KD_TRY(kd_download(t->rig, input, &t->regions[slot], t->seen[slot]));
        KD_TRY(KD_ASK(t->rig, stream_synchronize, t->rig->stream));
        if (find_stray_write(t, slot, 0, input->image_bytes) >= 0)
            kd_fault(&verdict, "a kernel wrote to the input %s, or next to it", t->c->op->fields[slot].name);
    }
    report_unblamed(t, &verdict);
    return KD_OK;
}

static kd_status try_all(trial *t) {
    const kd_rig *rig = t->rig;
    for (int slot = 0; slot < KD_SLOTS; slot++) {
        kd_buffer *buffer = t->c->tensor[slot];
        t->views[slot] = buffer ? &buffer->view : NULL;
        if (kd_owns(t->c, slot)) {
            kd_elements(t->c, buffer);
            KD_TRY(kd_place(rig, buffer, &t->regions[slot]));
        }
    }
    KD_TRY(t->plan->selected_only ? try_kernel(t, NULL, NULL, false) : try_kernels(t));
    return t->prepared ? check_inputs(t) : KD_OK;
}

kd_status kd_try_case(const kd_rig *rig, kd_case *c, const kd_trial_plan *plan) {
    trial t = {.rig = rig, .c = c, .plan = plan};
    kd_status status = try_all(&t);
    for (int slot = 0; slot < KD_SLOTS; slot++)
        kd_unplace(rig, &t.regions[slot]);
    return status;
}
