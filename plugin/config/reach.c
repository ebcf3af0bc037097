/* What a kernel accepts is code, not data, so these are searches among random calls that a rule matches. */
#include "reach.h"

#include "kernel.h"
#include "problem.h"
#include "values.h"

#include <stdio.h>

enum {
    TRIES_PER_RULE = 8192,
    TRIES_PER_VALUE = 2048,
    WIDEST_ALIGNMENT = 4096, /* that a kernel may ask of a size */
    STEERED_TRIES = 3,       /* after each fresh call */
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

static bool is_valid(search *in) {
    in->budget -= COST_OF_A_TRY;
    int64_t compute_units = in->problem.key[KD_KEY_COMPUTE_UNITS];
    return compute_units >= 1 && compute_units <= KD_MOST_COMPUTE_UNITS &&
           kd_problem_check(&in->problem) == KD_OK;
}

/* As kd_refusal for the rule's own kernel, on the device and workspace that suit it best. */
static const char *own_refusal(const search *in, kd_resources *resources) {
    kd_selection use = in->rule->use;
    *resources = (kd_resources){in->target, in->target->features, UINT64_MAX};
    if (in->target->kind == KD_DEVICE_CPU) /* the one target whose devices differ in their instructions */
        resources->features = KD_ON_CPU | use.kernel->needs;
    const char *refusal = kd_refusal(&use, &in->problem, resources);
    if (!refusal)
        resources->workspace_bytes = use.workspace_bytes;
    return refusal;
}

static const kd_rule *winner_on(search *in, const kd_resources *resources) {
    kd_selection use;
    const kd_rule *winner = kd_winner(in->rules, &in->problem, resources, &use);
    in->budget -= use.rule;
    return winner;
}

/* ---- Rules that can never win ---- */

/* NULL if the rule's kernel cannot take the call. */
static const kd_rule *try_problem(search *in) {
    kd_resources resources;
    if (!is_valid(in))
        return NULL;
    if (own_refusal(in, &resources)) {
        in->declined = true;
        return NULL;
    }
    return winner_on(in, &resources);
}

/* Steers the calls that an earlier rule takes just past that rule's tests. Leaves the call that it won. */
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

static void warn_of_dead_rule(const search *in, kd_report *report) {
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

/* ---- Rules that are wider than their kernel ---- */

/* A value may need one more key to follow it, as the type of attention's keys needs that of its values. */
static void draw_neighbour(search *in, const kd_problem *won) {
    int64_t key = draw(in, won->op->key_count);
    in->problem = *won;
    in->problem.key[key] = draw_value(in, &won->op->keys[key]);
}

/* Whether the kernel takes any call of the rule that has this value for the key, starting from `won`. If not,
 * *refusal is why it declined one that no earlier rule takes, or is left as it was. */
static bool takes_value(search *in, const kd_problem *won, int key, int64_t value, const char **refusal) {
    in->problem = *won;
    for (int tries = 0; tries < TRIES_PER_VALUE; tries++) {
        kd_resources resources;
        in->problem.key[key] = value;
        if (is_valid(in)) {
            const char *reason = own_refusal(in, &resources);
            if (!reason)
                return true;
            if (!*refusal && winner_on(in, &resources) > in->rule)
                *refusal = reason;
        }
        if (tries % 4)
            draw_neighbour(in, won);
        else
            draw_problem(in);
        fit_to_rule(in);
    }
    return in->budget < 0;
}

/* A range's max may be beyond the kernel's limit, or just not aligned: then a rounder size is accepted. */
static const char *refusal_of_value(search *in, const kd_problem *won, const kd_test *test, int64_t value) {
    const char *refusal = NULL, *unused = "";
    if (takes_value(in, won, test->key, value, &refusal))
        return NULL;
    bool is_range = !test->value_count && test->min < test->max;
    for (int64_t step = 2; is_range && refusal && step <= WIDEST_ALIGNMENT; step *= 2)
        if (value % step && takes_value(in, won, test->key, round_up_within(value, step, INT64_MAX), &unused))
            return NULL;
    return refusal;
}

static bool warn_of_value(search *in, const kd_problem *won, const kd_test *test, int64_t value,
                          kd_report *report) {
    const char *refusal = in->budget >= 0 ? refusal_of_value(in, won, test, value) : NULL;
    if (!refusal)
        return false;
    const kd_key *key = &won->op->keys[test->key];
    const kd_selection *use = &in->rule->use;
    char word[KD_ERROR_BYTES] = "";
    kd_append_value(word, sizeof word, "=", key, value);
    kd_report_warning(
        report, (kd_position){use->line, in->rule->column},
        "rule %d of %s is wider than its kernel: it names %s%s, but %s %s, so such calls go on to "
        "later rules",
        use->rule, won->op->name, key->name, word, use->kernel->name, refusal);
    return true;
}

/* Only the values that a rule names are held to its kernel: an open end is how a list of kernels is tried. */
static void warn_if_wide(search *in, kd_report *report) {
    const kd_problem won = in->problem;
    for (const kd_test *test = in->rule->tests; test < in->rule->tests + in->rule->test_count; test++) {
        for (int i = 0; i < test->value_count; i++)
            if (warn_of_value(in, &won, test, test->values[i], report))
                return;
        bool has_max = !test->value_count && test->max < INT64_MAX;
        if (has_max && warn_of_value(in, &won, test, test->max - test->max % test->multiple_of, report))
            return;
    }
}

void kd_warn_of_reach(const kd_rules *rules, const kd_target *target, bool of_wide_rules, kd_report *report) {
    char hosts_error[KD_ERROR_BYTES]; /* an op's check sets it for each problem that it refuses */
    snprintf(hosts_error, sizeof hosts_error, "%s", kd_last_error());
    int64_t budget = BUDGET;
    for (int id = 0; id < KD_OP_COUNT; id++) {
        const kd_rule_list *list = &rules->of_op[id];
        for (int i = 0; i < list->count && budget >= 0; i++) {
            search in = {rules, target, &list->rules[i], {kd_ops[id]}, .budget = budget};
            if (!may_win(&in))
                warn_of_dead_rule(&in, report);
            else if (of_wide_rules)
                warn_if_wide(&in, report);
            budget = in.budget;
        }
    }
    kd_set_error("%s", hosts_error);
}
