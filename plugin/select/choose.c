/* Choosing a kernel for a call, and explaining the choice. */
#include "names.h"
#include "notation.h"
#include "sized.h"
#include "state.h"
#include "when.h"

#include <inttypes.h>
#include <stdio.h>

static kd_status force(const char *kernel, const char *params, const kd_problem *problem,
                       const kd_resources *resources, kd_selection *selection) {
    if (!kernel)
        return kd_fail(KD_INVALID_ARGUMENT, "params needs a kernel to apply to");
    char buffer[KD_MESSAGE_BYTES];
    kd_text text = kd_text_in(buffer, sizeof buffer);
    int index = kd_op_kernel_index(problem->op, resources->target, kernel);
    if (index < 0)
        index = kd_find_kernel(problem->op, resources->target, kd_word_trim(kd_word_of(kernel)), &text);
    if (index < 0)
        return kd_fail(KD_UNKNOWN_NAME, "%s", text.data);
    *selection = kd_use_kernel(problem->op, resources->target, index);
    if (params)
        KD_TRY(kd_params_read(params, selection->kernel, selection->params));

    const char *refusal = kd_refusal(selection, problem, resources);
    if (!refusal)
        return KD_OK;
    kd_problem_write(&text, problem, true);
    if (selection->workspace_bytes > resources->workspace_bytes)
        kd_text_add(&text, "; it asks for %" PRIu64 " bytes", selection->workspace_bytes);
    return kd_fail(KD_UNSUPPORTED, "the kernel %s %s (%s)", selection->kernel->name, refusal, text.data);
}

/* Only an op that was left out of a target has no generic kernel there. */
static kd_status require_kernel(const kd_selection *selection, const kd_problem *problem,
                                const kd_target *target) {
    if (!selection->kernel)
        return kd_fail(KD_UNSUPPORTED, "%s has no kernel for %s", target->name, problem->op->name);
    return KD_OK;
}

static kd_status write_choice(kd_choice *theirs, const kd_problem *problem, const kd_selection *selection) {
    kd_choice choice = {.size = sizeof choice,
                        .workspace_bytes = selection->workspace_bytes,
                        .rule = selection->rule,
                        .line = selection->line};
    snprintf(choice.kernel, sizeof choice.kernel, "%s", selection->kernel->name);
    kd_text params = kd_text_in(choice.params, sizeof choice.params);
    kd_params_write(&params, selection->kernel, selection->params);
    kd_text notation = kd_text_in(choice.problem, sizeof choice.problem);
    kd_problem_write(&notation, problem, false);
    return kd_sized_write(theirs, &choice, sizeof choice, "choice");
}

kd_status kd_select(kd_selector *selector, const kd_problem *problem, const kd_call *call,
                    kd_selection *selection) {
    kd_resources resources = {selector->target, selector->features, call->workspace_bytes};
    bool forced = call->kernel || (call->params && *call->params);
    if (forced)
        KD_TRY(force(call->kernel, call->params, problem, &resources, selection));

    if (atomic_load_explicit(&selector->upkeep.lost_to_fork, memory_order_relaxed))
        kd_upkeep_resume(selector);

    atomic_uint *reader = kd_reader_enter(&selector->readers);
    if (!forced)
        kd_winner(&atomic_load(&selector->config)->rules, problem, &resources, selection);
    kd_status status = require_kernel(selection, problem, selector->target);
    if (status == KD_OK && call->choice)
        status = write_choice(call->choice, problem, selection);
    kd_trace *trace = atomic_load(&selector->trace);
    if (trace && status == KD_OK && !(call->flags & KD_CALL_DRY_RUN))
        kd_trace_count(trace, problem, selection);
    kd_reader_leave(reader);
    return status;
}

static void tell_why_lost(const kd_rule *rule, const kd_problem *problem, const kd_resources *resources,
                          const kd_explain_args *args) {
    kd_text reason = KD_MESSAGE();
    kd_selection use = rule->use;
    const kd_test *failed = kd_failed_test(rule, problem);
    if (failed)
        kd_when_explain(&reason, failed, problem);
    else
        kd_text_add(&reason, "the kernel %s", kd_refusal(&use, problem, resources));
    args->lost_rule(args->user, use.rule, use.line, use.kernel->name, reason.data);
}

kd_status kd_selector_explain(kd_selector *selector, const kd_explain_args *args, uint64_t workspace_bytes) {
    kd_problem problem;
    KD_TRY(kd_problem_read(args->problem, selector->compute_units, &problem));
    kd_resources resources = {selector->target, selector->features, workspace_bytes};
    kd_selection selection;
    if (args->kernel || (args->params && *args->params)) {
        KD_TRY(force(args->kernel, args->params, &problem, &resources, &selection));
    } else {
        kd_config *config = kd_selector_hold_config(selector);
        const kd_rule *winner = kd_winner(&config->rules, &problem, &resources, &selection);
        for (const kd_rule *rule = config->rules.of_op[problem.op->id].rules;
             args->lost_rule && rule < winner; rule++)
            tell_why_lost(rule, &problem, &resources, args);
        kd_config_release(config);
    }
    KD_TRY(require_kernel(&selection, &problem, selector->target));
    return args->choice ? write_choice(args->choice, &problem, &selection) : KD_OK;
}
