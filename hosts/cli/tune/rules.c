#include "tune/rules.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Which keys a rule tests ---- */

/* These change the work itself, so that a time measured with one value says little of another. */
static bool changes_the_work(const char *key) {
    return !strcmp(key, "dtype") || !strcmp(key, "scales") || !strcmp(key, "weights") ||
           !strcmp(key, "per") || !strcmp(key, "op");
}

/* Whether a rule without this key would take over calls that are better left to the rules in force. */
static bool would_overreach(const session *on, const verdict *result, const kd_key_info *key) {
    for (const char *const *word = key->values; *word; word++) {
        if (has_word(result->task->full, key->name, *word))
            continue;
        char *variant = with_value(result->task->full, key->name, *word);
        kd_choice choice;
        bool taken = choose(on, variant, &result->chosen->who, &choice) == KD_OK &&
                     choose(on, variant, NULL, &choice) == KD_OK;
        free(variant);
        candidate at_present = candidate_of(&choice);
        if (taken && (changes_the_work(key->name) || !same_candidate(&at_present, &result->trials[0].who)))
            return true;
    }
    return false;
}

static bool needs_test(const session *on, const verdict_list *verdicts, const verdict *result,
                       const char *name, const char *value) {
    kd_key_info key = {.size = sizeof key};
    for (int index = 0; api->key_info(result->task->op, index, &key) == KD_OK; index++)
        if (!strcmp(key.name, name))
            break;
    if (!key.values)
        return strcmp(name, "compute_units") != 0;
    for (int i = 0; i < verdicts->count; i++) {
        const problem *other = verdicts->items[i].task;
        if (!strcmp(other->op, result->task->op) && !has_word(other->full, name, value))
            return true;
    }
    return find_value(result->task->brief, name) || would_overreach(on, result, &key);
}

/* ---- Ranges of sizes ---- */

/* Verdicts of one family, by rising size, that one kernel wins. */
typedef struct range {
    verdict **members;
    int count;
} range;

static const trial *as_winner(const verdict *result, const candidate *who) {
    for (int i = 0; i < result->winner_count; i++)
        if (same_candidate(&result->winners[i]->who, who))
            return result->winners[i];
    return NULL;
}

/* Of the kernels that tie on the first, takes the one that goes on winning the longest. */
static range longest_range(verdict **family, int count) {
    range longest = {family, 0};
    const candidate *use = NULL;
    for (int i = 0; i < family[0]->winner_count; i++) {
        const candidate *who = &family[0]->winners[i]->who;
        int length = 1;
        while (length < count && as_winner(family[length], who))
            length++;
        if (length > longest.count) {
            longest.count = length;
            use = who;
        }
    }
    for (int i = 0; i < longest.count; i++)
        family[i]->chosen = as_winner(family[i], use);
    return longest;
}

static void write_tests(const session *on, const verdict_list *verdicts, range sizes, rule *tuned) {
    const verdict *first = sizes.members[0], *last = sizes.members[sizes.count - 1];
    const char *at = strchr(first->task->full, ' ');
    char value[32];
    int used;
    for (int key = 0; key < MAX_KEYS && sscanf(at, " %31[^=]=%31s%n", tuned->keys[key], value, &used) == 2;
         key++, at += used) {
        bool tested = false;
        for (int i = 0; i < sizes.count && !tested; i++)
            tested = needs_test(on, verdicts, sizes.members[i], tuned->keys[key], value);
        if (key == 0 && first != last)
            tuned->tests[key] = formatted("{min: %" PRId64 ", max: %" PRId64 "}", first->size, last->size);
        else if (tested)
            tuned->tests[key] = formatted("%s", value);
    }
}

static void add_rule(const session *on, const verdict_list *verdicts, range sizes, rule_list *rules) {
    rule tuned = {
        .op = sizes.members[0]->task->op, .use = sizes.members[0]->chosen->who, .least_gain = INFINITY};
    for (int i = 0; i < sizes.count; i++) {
        const trial *before = sizes.members[i]->trials, *after = sizes.members[i]->chosen;
        if (after == before)
            continue;
        double gain = before->wrong ? 0 : before->seconds / after->seconds;
        tuned.least_gain = fmin(tuned.least_gain, gain);
        tuned.most_gain = fmax(tuned.most_gain, gain);
    }
    if (isinf(tuned.least_gain))
        return; /* the rules in force already say so */
    write_tests(on, verdicts, sizes, &tuned);
    rules->items = resize(rules->items, (size_t)rules->count + 1, sizeof tuned);
    rules->items[rules->count++] = tuned;
}

/* ---- Lists of values ---- */

static void free_rule(rule *tuned) {
    for (int key = 0; key < MAX_KEYS; key++)
        free(tuned->tests[key]);
}

/* Rules that differ in the value of one key become one, with a list there. */
static bool absorb(rule *kept, const rule *other) {
    if (strcmp(kept->op, other->op) != 0 || !same_candidate(&kept->use, &other->use))
        return false;
    int differences = 0, key = 0;
    for (int i = 0; i < MAX_KEYS; i++) {
        if (strcmp(kept->tests[i] ? kept->tests[i] : "", other->tests[i] ? other->tests[i] : "") != 0) {
            differences++;
            key = i;
        }
    }
    if (differences != 1 || key == 0 || !kept->tests[key] || !other->tests[key])
        return false;
    char *both = formatted("%s, %s", kept->tests[key], other->tests[key]);
    free(kept->tests[key]);
    kept->tests[key] = both;
    kept->least_gain = fmin(kept->least_gain, other->least_gain);
    kept->most_gain = fmax(kept->most_gain, other->most_gain);
    return true;
}

static void merge_rules(rule_list *rules) {
    int count = 0;
    for (int i = 0; i < rules->count; i++) {
        int into = 0;
        while (into < count && !absorb(&rules->items[into], &rules->items[i]))
            into++;
        if (into < count)
            free_rule(&rules->items[i]);
        else
            rules->items[count++] = rules->items[i];
    }
    rules->count = count;
}

/* The timed members of the family of verdict `first`, or none if an earlier verdict has led it. */
static int gather_family(verdict_list *verdicts, int first, verdict **family) {
    int count = 0;
    for (int i = 0; i < verdicts->count; i++) {
        if (!verdicts->items[i].trials || !same_family(&verdicts->items[i], &verdicts->items[first]))
            continue;
        if (i < first)
            return 0;
        family[count++] = &verdicts->items[i];
    }
    return verdicts->items[first].trials ? count : 0;
}

rule_list make_rules(const session *on, verdict_list *verdicts) {
    rule_list rules = {0};
    verdict **family = (verdict **)resize(NULL, (size_t)verdicts->count, sizeof(verdict *));
    for (int first = 0; first < verdicts->count; first++) {
        int count = gather_family(verdicts, first, family);
        for (int done = 0; done < count;) {
            range sizes = longest_range(family + done, count - done);
            add_rule(on, verdicts, sizes, &rules);
            done += sizes.count;
        }
    }
    free((void *)family);
    merge_rules(&rules);
    return rules;
}

void free_rules(rule_list *rules) {
    for (int i = 0; i < rules->count; i++)
        free_rule(&rules->items[i]);
    free(rules->items);
}

void write_when(const rule *tuned, text *to) {
    for (int key = 0; key < MAX_KEYS; key++) {
        const char *test = tuned->tests[key] ? tuned->tests[key] : "";
        bool list = key > 0 && strchr(test, ',');
        if (*test)
            text_add(to, list ? "%s%s: [%s]" : "%s%s: %s", key ? ", " : "{", tuned->keys[key], test);
    }
    text_add(to, "}");
}
