#include "rules.h"

#include "problem.h"

#include <stdlib.h>

void kd_rules_free(kd_rules *rules) {
    for (kd_rule_list *list = rules->of_op; list < rules->of_op + KD_OP_COUNT; list++) {
        for (int i = 0; i < list->count; i++) {
            for (int test = 0; test < list->rules[i].test_count; test++)
                free(list->rules[i].tests[test].values);
            free(list->rules[i].tests);
        }
        free(list->rules);
    }
    *rules = (kd_rules){0};
}

kd_selection kd_use_kernel(const kd_op *op, const kd_target *target, int index) {
    kd_selection use = {.kernel = kd_op_kernel(op, target, index), .kernel_index = index};
    kd_params_default(use.kernel, use.params);
    return use;
}

const char *kd_refusal(kd_selection *use, const kd_problem *problem, const kd_resources *resources) {
    const kd_kernel *kernel = use->kernel;
    use->workspace_bytes = 0;
    if (kernel->needs & ~resources->features)
        return "needs instructions that this device lacks";
    kd_request request = {problem, resources->target, kernel, use->params};
    const char *reason = kernel->decline ? kernel->decline(&request, &use->workspace_bytes) : NULL;
    if (!reason && use->workspace_bytes > resources->workspace_bytes)
        return "needs more workspace than the call has";
    return reason;
}

inline bool kd_test_passes(const kd_test *test, int64_t value) {
    if (value < test->min || value > test->max)
        return false;
    if (!test->value_count)
        return test->multiple_of == 1 || value % test->multiple_of == 0;
    const int64_t *listed = test->values;
    while (*listed < value)
        listed++;
    return *listed == value;
}

const kd_test *kd_failed_test(const kd_rule *rule, const kd_problem *problem) {
    for (int i = 0; i < rule->test_count; i++)
        if (!kd_test_passes(&rule->tests[i], problem->key[rule->tests[i].key]))
            return &rule->tests[i];
    return NULL;
}

/* From the last test, because one option passes over a whole group of rules whose sizes would match. */
static bool matches(const kd_rule *rule, const kd_problem *problem) {
    for (int i = rule->test_count; i-- > 0;)
        if (!kd_test_passes(&rule->tests[i], problem->key[rule->tests[i].key]))
            return false;
    return true;
}

const kd_rule *kd_winner(const kd_rules *rules, const kd_problem *problem, const kd_resources *resources,
                         kd_selection *selection) {
    const kd_rule_list *list = &rules->of_op[problem->op->id];
    const kd_rule *generic = list->rules + list->count;
    for (const kd_rule *rule = list->rules; rule < generic; rule++) {
        if (!matches(rule, problem))
            continue;
        *selection = rule->use;
        if (!kd_refusal(selection, problem, resources))
            return rule;
    }
    *selection = generic->use;
    return generic;
}
