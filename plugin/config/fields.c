#include "fields.h"

#include "names.h"

#include <string.h>

enum { MOST_FIELDS = KD_OP_COUNT + KD_MAX_KEYS + KD_MAX_PARAMS }; /* more than any one form has */

int kd_find_listed_field(const void *subject, kd_word key) {
    return kd_find_name((const char *const *)subject, "key", key);
}

void kd_report_shape(kd_report *report, const kd_node *node, const char *shape) {
    const char *kind = node->kind == KD_NODE_LIST  ? "a list"
                       : node->kind == KD_NODE_MAP ? "a map"
                                                   : "nothing";
    if (node->kind == KD_NODE_SCALAR)
        kd_report_error(report, node->at, "expected %s, found '%.60s'", shape, node->text);
    else
        kd_report_error(report, node->at, "expected %s, found %s", shape, kind);
}

bool kd_read_scalar(const kd_node *node, const char *shape, kd_word *word, kd_report *report) {
    if (node->kind != KD_NODE_SCALAR) {
        kd_report_shape(report, node, shape);
        return false;
    }
    *word = kd_word_of(node->text);
    return true;
}

bool kd_is_digit_group(const kd_node *node) {
    return node->kind == KD_NODE_SCALAR && strspn(node->text, "0123456789") == 3 && !node->text[3];
}

void kd_report_split_number(kd_report *report, const kd_node *group) {
    kd_report_error(report, group->at,
                    "a comma splits a number before '%s'; write thousands as 4096 or 4_096", group->text);
}

static bool is_merge(const kd_node *key) {
    return key->kind == KD_NODE_SCALAR && !strcmp(key->text, "<<");
}

/* `own` has the keys seen in this very map, which override those merged into it. */
static bool read_entry(const kd_node *key, const kd_form *form, const kd_node **own, const kd_node **keys,
                       kd_report *report) {
    kd_word word;
    if (!kd_read_scalar(key, "a key", &word, report))
        return false;
    int field = form->find(form->subject, word);
    if (field == KD_IGNORED_FIELD)
        return true;
    if (field >= 0 && !own[field]) {
        own[field] = key;
        keys[field] = keys[field] ? keys[field] : key;
        return true;
    }
    if (field >= 0)
        kd_report_error(report, key->at, "duplicate key '%s', first given at line %d", key->text,
                        own[field]->at.line);
    else if (kd_is_digit_group(key))
        kd_report_split_number(report, key);
    else if (strchr(key->text, ':'))
        kd_report_error(report, key->at, "'%.60s' needs a space after its colon", key->text);
    else
        kd_report_error(report, key->at, "%s", kd_last_error());
    return false;
}

static bool read_merged(const kd_node *merged, const kd_form *form, const kd_node **keys, kd_report *report) {
    if (merged->kind != KD_NODE_LIST)
        return kd_read_fields(merged, form, keys, report);
    bool valid = true;
    for (const kd_node *map = merged->first; map; map = map->next)
        valid &= kd_read_fields(map, form, keys, report);
    return valid;
}

bool kd_read_fields(const kd_node *map, const kd_form *form, const kd_node **keys, kd_report *report) {
    if (map->kind != KD_NODE_MAP) {
        if (map->kind != KD_NODE_EMPTY)
            kd_report_shape(report, map, form->shape);
        return map->kind == KD_NODE_EMPTY;
    }
    const kd_node *own[MOST_FIELDS] = {0};
    bool valid = true;
    for (const kd_node *key = map->first; key; key = key->next->next) {
        if (kd_report_is_full(report))
            return false;
        if (!is_merge(key))
            valid &= read_entry(key, form, own, keys, report);
    }
    for (const kd_node *key = map->first; key; key = key->next->next)
        if (is_merge(key))
            valid &= read_merged(key->next, form, keys, report);
    return valid;
}
