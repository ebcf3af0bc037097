#include "when.h"

#include "fields.h"
#include "names.h"
#include "values.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool read_value(const kd_node *node, const kd_key *key, int64_t *value, kd_report *report) {
    kd_word word;
    if (!kd_read_scalar(node, key->words ? "a value" : "a number", &word, report))
        return false;
    bool valid = kd_read_value(key, word, value);
    if (!valid)
        kd_report_error(report, node->at, "%s", kd_last_error());
    return valid;
}

static bool only_comma_between(const kd_node *item, const kd_node *next) {
    return item->kind == KD_NODE_SCALAR && next->at.line == item->at.line &&
           next->at.column == item->at.column + (int32_t)strlen(item->text) + 1;
}

/* [4,096] is a mistake, and so is [8, 16,384], whose author puts spaces after real commas. [64,128] is
 * not. */
static void check_commas(const kd_node *first, kd_report *report) {
    bool spaced = false;
    for (const kd_node *item = first; item->next; item = item->next)
        spaced |= item->next->at.line == item->at.line && !only_comma_between(item, item->next);
    for (const kd_node *item = first; item->next; item = item->next) {
        const kd_node *group = item->next;
        if (!kd_is_digit_group(group) || !only_comma_between(item, group))
            continue;
        if (group->text[0] == '0')
            kd_report_split_number(report, group);
        else if (spaced)
            kd_report_warning(report, item->at,
                              "%.60s,%s is read as two numbers; write thousands as 4096 or 4_096", item->text,
                              group->text);
    }
}

static int compare_values(const void *a, const void *b) {
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

static void read_list(const kd_node *list, const kd_key *key, kd_test *test, kd_report *report) {
    if (!list->first) {
        kd_report_error(report, list->at, "the list for %s is empty, so nothing can match", key->name);
        return;
    }
    test->values = calloc(list->weight, sizeof *test->values);
    if (!test->values) {
        report->out_of_memory = true;
        return;
    }
    check_commas(list->first, report);
    for (const kd_node *item = list->first; item; item = item->next)
        if (!read_value(item, key, &test->values[test->value_count++], report) && kd_report_is_full(report))
            return;
    qsort(test->values, (size_t)test->value_count, sizeof *test->values, compare_values);
    test->min = test->values[0];
    test->max = test->values[test->value_count - 1];
}

static void check_range(const kd_node *range, const kd_key *key, const kd_test *test, kd_report *report) {
    if (test->multiple_of < 1)
        kd_report_error(report, range->at, "multiple_of for %s must be at least 1", key->name);
    else if (test->min > test->max)
        kd_report_error(report, range->at, "the range for %s is empty: min %" PRId64 " is above max %" PRId64,
                        key->name, test->min, test->max);
    else if (test->max - test->max % test->multiple_of < test->min)
        kd_report_error(report, range->at,
                        "the range for %s is empty: no multiple of %" PRId64 " lies from %" PRId64
                        " to %" PRId64,
                        key->name, test->multiple_of, test->min, test->max);
}

static void read_range(const kd_node *range, const kd_key *key, kd_test *test, kd_report *report) {
    static const char *const names[] = {"min", "max", "multiple_of", NULL};
    static const kd_form form = {"a range", kd_find_listed_field, (const void *)names};
    int64_t *bounds[] = {&test->min, &test->max, &test->multiple_of};
    const kd_node *keys[KD_COUNT(bounds)] = {0};
    bool valid = kd_read_fields(range, &form, keys, report), bounded = false;
    for (int i = 0; i < KD_COUNT(bounds); i++) {
        bounded |= keys[i] != NULL;
        if (keys[i])
            valid &= read_value(keys[i]->next, key, bounds[i], report);
    }
    if (valid && bounded)
        check_range(range, key, test, report);
    else if (valid)
        kd_report_error(report, range->at, "the range for %s needs min, max or multiple_of", key->name);
}

static void read_test(const kd_node *node, const kd_key *key, kd_test *test, kd_report *report) {
    if (node->kind == KD_NODE_LIST)
        read_list(node, key, test, report);
    else if (node->kind == KD_NODE_MAP && key->words)
        kd_report_error(report, node->at, "%s is not a number; it takes a value or a list, not a range",
                        key->name);
    else if (node->kind == KD_NODE_MAP)
        read_range(node, key, test, report);
    else if (read_value(node, key, &test->min, report))
        test->max = test->min;
}

static int find_key(const void *op, kd_word word) {
    return kd_find_key(op, word);
}

void kd_when_read(const kd_node *when, const kd_op *op, kd_rule *rule, kd_report *report) {
    const kd_node *keys[KD_MAX_KEYS] = {0};
    kd_read_fields(when, &(kd_form){"tests, as in {m: {max: 8}}", find_key, op}, keys, report);
    size_t count = 0;
    for (int key = 0; key < op->key_count; key++)
        count += keys[key] != NULL;
    if (!count)
        return;
    rule->tests = calloc(count, sizeof *rule->tests);
    if (!rule->tests) {
        report->out_of_memory = true;
        return;
    }
    /* Sizes come first: they make the most telling reason. */
    for (int i = 0; i < op->key_count; i++) {
        int key = kd_key_at(op, i);
        if (!keys[key])
            continue;
        kd_test *test = &rule->tests[rule->test_count++];
        *test = (kd_test){.key = key, .max = INT64_MAX, .multiple_of = 1};
        read_test(keys[key]->next, &op->keys[key], test, report);
    }
}
