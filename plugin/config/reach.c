/* What a kernel accepts is code, not data, so this looks for a call that each rule wins. It draws calls that
 * the rule matches, and steers those that an earlier rule takes just past that rule's tests. */
#include "reach.h"

#include "kernel.h"
#include "problem.h"

#include <stdio.h>

enum {
    TRIES_PER_RULE = 8192,
    STEERED_TRIES = 3, /* after each fresh call */
    /* In rules visited. It keeps the largest file under a second, at the price of its last warnings. */
    BUDGET = 60000000,
    COST_OF_A_TRY = 30
};

typedef struct search {
    const kd_rules *rules;
    const kd_target *target;
    const kd_rule *rule;
    kd_problem problem;
    uint64_t random;
    int64_t budget;
    const kd_rule *thief; /* the latest rule, in the file's order, that took one of this rule's calls */
    bool several_thieves;
    bool declined; /* by the rule's own kernel */
} search;

static int64_t draw(search *in, int64_t count) {
    in->random = in->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (int64_t)((in->random >> 16) % (uint64_t)count);
}

static int64_t round_up_within(int64_t value, int64_t step, int64_t max) {
    int64_t gap = (step - value % step) % step;
    return gap <= max - value ? value + gap : value;
}

/* `value` if it passes the test, or else some value that does. */
static int64_t fit(search *in, const kd_test *test, int64_t value) {
    if (kd_test_passes(test, value))
        return value;
    if (test->value_count)
        return test->values[draw(in, test->value_count)];
    if (value < test->min || value > test->max) {
        int64_t reach = kd_min(test->max - test->min, INT64_C(1) << draw(in, 20));
        value = round_up_within(test->min + draw(in, reach + 1), INT64_C(1) << draw(in, 10), test->max);
    }
    value = round_up_within(value, test->multiple_of, test->max);
    return value - value % test->multiple_of;
}

static void fit_to_rule(search *in) {
    for (int i = 0; i < in->rule->test_count; i++) {
        int64_t *value = &in->problem.key[in->rule->tests[i].key];
        *value = fit(in, &in->rule->tests[i], *value);
    }
}

/* Kernels draw their lines at powers of two. */
static int64_t draw_value(search *in, const kd_key *key) {
    if (!key->words)
        return kd_max(1,
                      (INT64_C(1) << draw(in, draw(in, 4) ? 15 : 33)) + (draw(in, 3) ? 0 : draw(in, 3) - 1));
    int64_t chosen = 0;
    for (int word = 0, seen = 0; key->words[word]; word++)
        if (kd_key_allows(key, word) && !draw(in, ++seen))
            chosen = word;
    return chosen;
}

static void draw_problem(search *in) {
    const kd_op *op = in->problem.op;
    int64_t rarity = draw(in, 2) ? 2 : 8; /* of a key that is not at its default */
    for (int key = 0; key < op->key_count; key++) {
        int64_t fallback = kd_key_default(&in->problem, key, in->target->compute_units);
        bool usual = op->keys[key].fallback == KD_KEY_OF_DEVICE || (fallback >= 0 && draw(in, rarity));
        in->problem.key[key] = usual ? fallback : draw_value(in, &op->keys[key]);
    }
}

static void steer_past(search *in, const kd_rule *thief) {
    const kd_test *test = &thief->tests[draw(in, thief->test_count)];
    const kd_key *key = &in->problem.op->keys[test->key];
    int64_t *value = &in->problem.key[test->key], step = draw(in, 2) ? 1 : INT64_C(1) << draw(in, 8);
    int64_t from = test->value_count || test->multiple_of > 1 ? *value : test->max;
    if (key->words)
        *value = draw_value(in, key);
    else if (test->min > step && draw(in, 2))
        *value = test->min - step;
    else if (from <= INT64_MAX - step)
        *value = from + step;
}

/* The winner on the device and workspace that suit the rule best; NULL if its kernel cannot take the call. */
static const kd_rule *try_problem(search *in) {
    in->budget -= COST_OF_A_TRY;
    if (in->problem.key[KD_KEY_COMPUTE_UNITS] < 1 ||
        in->problem.key[KD_KEY_COMPUTE_UNITS] > KD_MOST_COMPUTE_UNITS ||
        kd_problem_check(&in->problem) != KD_OK)
        return NULL;
    kd_selection use = in->rule->use;
    kd_resources resources = {in->target, in->target->features, UINT64_MAX};
    if (in->target->kind == KD_DEVICE_CPU) /* the one target whose devices differ in their instructions */
        resources.features = KD_ON_CPU | use.kernel->needs;
    if (kd_refusal(&use, &in->problem, &resources)) {
        in->declined = true;
        return NULL;
    }
    resources.workspace_bytes = use.workspace_bytes;
    const kd_rule *winner = kd_winner(in->rules, &in->problem, &resources, &use);
    in->budget -= use.rule;
    return winner;
}

static bool may_win(search *in) {
    const kd_rule *winner = NULL;
    for (int tries = 0; tries < TRIES_PER_RULE; tries++) {
        if (winner && winner->test_count && tries % (STEERED_TRIES + 1))
            steer_past(in, winner);
        else
            draw_problem(in);
        fit_to_rule(in);
        winner = try_problem(in);
        if (winner == in->rule || in->budget < 0)
            return true;
        in->several_thieves |= winner && in->thief && winner != in->thief;
        if (winner && (!in->thief || winner > in->thief))
            in->thief = winner;
    }
    return false;
}

static void warn(const search *in, kd_report *report) {
    char why[KD_ERROR_BYTES];
    const kd_selection *use = &in->rule->use;
    if (in->thief)
        snprintf(why, sizeof why, "%srule %d (line %d) take%s every call that it could",
                 in->several_thieves ? "the rules up to " : "", in->thief->use.rule, in->thief->use.line,
                 in->several_thieves ? "" : "s");
    else if (in->declined)
        snprintf(why, sizeof why, "the kernel %s declines every call that it matches (accepts: %s)",
                 use->kernel->name,
                 use->kernel->constraints ? use->kernel->constraints : "see `kerndial kernels`");
    else
        snprintf(why, sizeof why, "no valid call matches it");
    kd_report_warning(report, (kd_position){use->line, in->rule->column}, "rule %d of %s can never win: %s",
                      use->rule, in->problem.op->name, why);
}

void kd_warn_of_dead_rules(const kd_rules *rules, const kd_target *target, kd_report *report) {
    char hosts_error[KD_ERROR_BYTES]; /* an op's check sets it for each problem that it refuses */
    snprintf(hosts_error, sizeof hosts_error, "%s", kd_last_error());
    int64_t budget = BUDGET;
    for (int id = 0; id < KD_OP_COUNT; id++) {
        const kd_rule_list *list = &rules->of_op[id];
        for (int i = 0; i < list->count && budget >= 0; i++) {
            search in = {rules, target, &list->rules[i], {kd_ops[id]}, .budget = budget};
            if (!may_win(&in))
                warn(&in, report);
            budget = in.budget;
        }
    }
    kd_set_error("%s", hosts_error);
}
