/* A config's rules, and which of them a problem matches. They never change once they are built. */
#ifndef KD_CONFIG_RULES_H
#define KD_CONFIG_RULES_H

#include "selection.h"

/* One key of a rule's `when`. */
typedef struct kd_test {
    int key;
    int value_count; /* 0 for a range */
    int64_t min, max, multiple_of;
    int64_t *values; /* ascending, from min to max */
} kd_test;

typedef struct kd_rule {
    kd_test *tests;
    int test_count;
    int32_t column;
    kd_selection use; /* all but the workspace, which depends on the call */
} kd_rule;

typedef struct kd_rule_list {
    kd_rule *rules; /* one more than `count`: the last has no tests and uses the generic kernel */
    int count;
} kd_rule_list;

typedef struct kd_rules {
    kd_rule_list of_op[KD_OP_COUNT];
} kd_rules;

void kd_rules_free(kd_rules *rules);

/* What decides, beside the problem, whether a kernel can take a call. */
typedef struct kd_resources {
    const kd_target *target;
    uint32_t features;
    uint64_t workspace_bytes;
} kd_resources;

/* The kernel at `index` with its default parameters, chosen by no rule. */
kd_selection kd_use_kernel(const kd_op *op, const kd_target *target, int index);

/* Why the kernel cannot take the problem, completing "the kernel ...", or NULL. Sets use->workspace_bytes. */
const char *kd_refusal(kd_selection *use, const kd_problem *problem, const kd_resources *resources);

/* The first of the rule's tests that the problem fails, or NULL if it matches. */
const kd_test *kd_failed_test(const kd_rule *rule, const kd_problem *problem);

bool kd_test_passes(const kd_test *test, int64_t value);

/* The first rule that matches and whose kernel takes the problem. */
const kd_rule *kd_winner(const kd_rules *rules, const kd_problem *problem, const kd_resources *resources,
                         kd_selection *selection);

#endif
