/* Choosing a kernel for a call, and explaining the choice. */
#include "config/names.h"
#include "config/problem.h"
#include "config/values.h"
#include "selector.h"
#include "sized.h"
#include "state.h"

#include <inttypes.h>
#include <stdio.h>

static kd_status force(const char *kernel, const char *params, const kd_problem *problem,
                       const kd_resources *resources, kd_selection *selection) {
    if (!kernel)
        return kd_fail(KD_INVALID_ARGUMENT, "params needs a kernel to apply to");
    int index = kd_op_kernel_index(problem->op, resources->target, kernel);
    if (index < 0)
        index = kd_find_kernel(problem->op, resources->target, kd_word_trim(kd_word_of(kernel)));
    if (index < 0)
        return KD_UNKNOWN_NAME;
    *selection = kd_use_kernel(problem->op, resources->target, index);
    if (params)
        KD_TRY(kd_params_read(params, selection->kernel, selection->params));

    const char *refusal = kd_refusal(selection, problem, resources);
    if (!refusal)
        return KD_OK;
    char text[KD_ERROR_BYTES] = "";
    kd_append_problem(text, sizeof text, problem, true);
    if (selection->workspace_bytes > resources->workspace_bytes)
        kd_append(text, sizeof text, "; it asks for %" PRIu64 " bytes", selection->workspace_bytes);
    return kd_fail(KD_UNSUPPORTED, "the kernel %s %s (%s)", selection->kernel->name, refusal, text);
}

/* Fills the host's choice, if it brought one. */
static kd_status conclude(const kd_problem *problem, const kd_target *target, const kd_selection *selection,
                          kd_choice *theirs) {
    if (!selection->kernel) /* only an op that was left out of a target has no generic kernel there */
        return kd_fail(KD_UNSUPPORTED, "%s has no kernel for %s", target->name, problem->op->name);
    if (!theirs)
        return KD_OK;
    kd_choice choice = {.size = sizeof choice,
                        .workspace_bytes = selection->workspace_bytes,
                        .rule = selection->rule,
                        .line = selection->line};
    if (selection->inherited)
        snprintf(choice.inherited_from, sizeof choice.inherited_from, KD_EMBEDDED_CONFIG, target->name);
    if (!kd_append(choice.kernel, sizeof choice.kernel, "%s", selection->kernel->name) ||
        !kd_append_params(choice.params, sizeof choice.params, selection->kernel, selection->params) ||
        !kd_append_problem(choice.problem, sizeof choice.problem, problem, false))
        return kd_fail(KD_UNSUPPORTED, "the choice for this %s is too long for kd_choice", problem->op->name);
    return kd_sized_write(theirs, &choice, sizeof choice, "choice");
}

kd_status kd_select(kd_selector *selector, const kd_problem *problem, const kd_call *call,
                    kd_selection *selection) {
    kd_live *live = &selector->live;
    kd_resources resources = {live->target, selector->features, call->workspace_bytes};
    bool forced = call->kernel || (call->params && *call->params);
    if (forced)
        KD_TRY(force(call->kernel, call->params, problem, &resources, selection));

    if (atomic_load_explicit(&selector->watcher.lost_to_fork, memory_order_relaxed))
        kd_watcher_resume(&selector->watcher);

    atomic_uint *reader = kd_rcu_read_lock(&live->rcu);
    if (!forced)
        kd_winner(&atomic_load(&live->config)->rules, problem, &resources, selection);
    kd_status status = conclude(problem, live->target, selection, call->choice);
    kd_trace *trace = atomic_load(&live->trace);
    if (trace && status == KD_OK && !(call->flags & KD_CALL_DRY_RUN))
        kd_trace_count(trace, problem, selection);
    kd_rcu_read_unlock(reader);
    return status;
}

/* Writes why a problem fails a test, as "m=16 is above max 8". */
static void explain_test(char *text, size_t size, const kd_test *test, const kd_problem *problem) {
    const kd_key *key = &problem->op->keys[test->key];
    int64_t value = problem->key[test->key];
    snprintf(text, size, "%s", key->name);
    kd_append_value(text, size, "=", key, value);
    if (test->value_count) {
        static const char more[] = "...";
        bool fits = true;
        for (int i = 0; i < test->value_count && fits; i++)
            fits =
                kd_append_value(text, size - sizeof more, i ? ", " : " is not one of ", key, test->values[i]);
        kd_append(text, size, "%s", fits ? "" : more);
    } else if (test->min == test->max) {
        kd_append_value(text, size, " is not ", key, test->min);
    } else if (value < test->min) {
        kd_append_value(text, size, " is below min ", key, test->min);
    } else if (value > test->max) {
        kd_append_value(text, size, " is above max ", key, test->max);
    } else {
        kd_append_value(text, size, " is not a multiple of ", key, test->multiple_of);
    }
}

static void tell_why_lost(const kd_rule *rule, const kd_problem *problem, const kd_resources *resources,
                          const kd_explain_args *args) {
    char reason[KD_ERROR_BYTES];
    kd_selection use = rule->use;
    const kd_test *failed = kd_failed_test(rule, problem);
    if (failed)
        explain_test(reason, sizeof reason, failed, problem);
    else
        snprintf(reason, sizeof reason, "the kernel %s", kd_refusal(&use, problem, resources));
    args->lost_rule(args->user, use.rule, use.line, use.kernel->name, reason);
}

kd_status kd_selector_explain(kd_selector *selector, const kd_explain_args *args, uint64_t workspace_bytes) {
    kd_live *live = &selector->live;
    kd_problem problem;
    KD_TRY(kd_problem_read(args->problem, live->compute_units, &problem));
    kd_resources resources = {live->target, selector->features, workspace_bytes};
    kd_selection selection;
    if (args->kernel || (args->params && *args->params)) {
        KD_TRY(force(args->kernel, args->params, &problem, &resources, &selection));
        return conclude(&problem, live->target, &selection, args->choice);
    }
    kd_config *config = kd_live_hold_config(live);
    const kd_rule *winner = kd_winner(&config->rules, &problem, &resources, &selection);
    /* The choice comes first, as it tells the callback which file the lines are in. */
    kd_status status = conclude(&problem, live->target, &selection, args->choice);
    for (const kd_rule *rule = config->rules.of_op[problem.op->id].rules;
         status == KD_OK && args->lost_rule && rule < winner; rule++)
        tell_why_lost(rule, &problem, &resources, args);
    kd_config_release(config);
    return status;
}
