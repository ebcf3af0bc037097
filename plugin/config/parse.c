#include "parse.h"

#include "fields.h"
#include "names.h"
#include "problem.h"
#include "reach.h"
#include "retired.h"
#include "values.h"
#include "when.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct parser {
    const kd_target *target; /* NULL if the file names none, so that kernels cannot be checked */
    kd_report *report;
    bool fills_unnamed;
    int rule_count;
} parser;

static int find_param(const void *kernel, kd_word word) {
    return kd_find_param(kernel, word);
}

static void read_params(parser *in, const kd_node *params, kd_selection *use) {
    const kd_node *keys[KD_MAX_PARAMS] = {0};
    kd_read_fields(params, &(kd_form){"parameters, as in {split_k: 4}", find_param, use->kernel}, keys,
                   in->report);
    for (int i = 0; i < use->kernel->param_count; i++) {
        kd_word word;
        if (keys[i] && kd_read_scalar(keys[i]->next, "a number", &word, in->report) &&
            !kd_read_param(&use->kernel->params[i], word, &use->params[i]))
            kd_report_error(in->report, keys[i]->next->at, "%s", kd_last_error());
    }
}

/* NULL unless the word is a retired name whose successor the target has. */
static const kd_retired_kernel *find_retired(const kd_op *op, const kd_target *target, kd_word word) {
    for (const kd_retired_kernel *row = kd_retired_kernels; row->op; row++)
        if (!strcmp(row->op, op->name) && kd_word_is(word, row->name) &&
            kd_op_kernel_index(op, target, row->successor) >= 0)
            return row;
    return NULL;
}

/* Gives the rule its kernel. False if the rule's own parameters are not to be read. */
static bool read_kernel(parser *in, const kd_node *name, const kd_op *op, kd_selection *use) {
    kd_word word;
    if (!kd_read_scalar(name, "the name of a kernel", &word, in->report) || !in->target)
        return false;
    const kd_retired_kernel *retired = find_retired(op, in->target, word);
    int index = kd_find_kernel(op, in->target, retired ? kd_word_of(retired->successor) : word);
    if (index >= 0)
        *use = kd_use_kernel(op, in->target, index);
    if (index < 0 ||
        (retired && retired->params && kd_params_read(retired->params, use->kernel, use->params) != KD_OK)) {
        kd_report_error(in->report, name->at, "%s", kd_last_error());
        return false;
    }
    if (retired)
        kd_report_warning(in->report, name->at, "the kernel %s is retired, and %s takes its place",
                          retired->name, retired->successor);
    return !retired || !retired->params;
}

static void read_rule(parser *in, const kd_node *node, const kd_op *op, kd_rule *rule) {
    enum { WHEN, USE, PARAMS, FIELDS };
    static const char *const names[] = {"when", "use", "params", NULL};
    static const kd_form form = {"a rule, as in {use: generic}", kd_find_listed_field, (const void *)names};
    const kd_node *keys[FIELDS] = {0};
    bool valid = kd_read_fields(node, &form, keys, in->report);
    if (keys[WHEN])
        kd_when_read(keys[WHEN]->next, op, rule, in->report);
    if (!keys[USE] && valid)
        kd_report_error(in->report, node->at, "the rule lacks 'use', which names its kernel");
    if (keys[USE] && read_kernel(in, keys[USE]->next, op, &rule->use) && keys[PARAMS])
        read_params(in, keys[PARAMS]->next, &rule->use);
    rule->use.line = node->at.line;
    rule->column = node->at.column;
}

/* NULL if the op has none. */
static const kd_node *first_rule(parser *in, const kd_node *node) {
    bool is_list = node->kind == KD_NODE_LIST;
    if (!is_list && node->kind != KD_NODE_EMPTY && (node->kind != KD_NODE_MAP || node->first))
        kd_report_shape(in->report, node, "a list of rules, each starting with '- '");
    return is_list ? node->first : NULL;
}

/* -1 beyond the limit. */
static int count_rules(parser *in, const kd_node *first) {
    int count = 0;
    for (const kd_node *item = first; item; item = item->next, count++) {
        if (++in->rule_count > KD_MOST_RULES) {
            kd_report_error(in->report, item->at,
                            "the file exceeds the limit of %d rules after aliases expand", KD_MOST_RULES);
            return -1;
        }
    }
    return count;
}

static bool read_op(parser *in, const kd_node *first, const kd_op *op, kd_rule_list *list) {
    int count = count_rules(in, first);
    if (count < 0)
        return false;
    list->rules = calloc((size_t)count + 1, sizeof *list->rules);
    if (!list->rules) {
        in->report->out_of_memory = true;
        return false;
    }
    for (const kd_node *item = first; item; item = item->next) {
        kd_rule *rule = &list->rules[list->count++];
        read_rule(in, item, op, rule);
        rule->use.rule = list->count;
    }
    int generic = in->target ? kd_op_kernel_index(op, in->target, "generic") : -1;
    if (generic >= 0)
        list->rules[count].use = kd_use_kernel(op, in->target, generic);
    return true;
}

static int find_op(const void *subject, kd_word word) {
    (void)subject;
    return kd_find_op(word);
}

static void read_ops(parser *in, const kd_node *ops, kd_rules *rules) {
    const kd_node *keys[KD_OP_COUNT] = {0};
    if (ops)
        kd_read_fields(ops, &(kd_form){"ops, each with its list of rules", find_op, NULL}, keys, in->report);
    for (int id = 0; id < KD_OP_COUNT; id++)
        if ((keys[id] || in->fills_unnamed) &&
            !read_op(in, keys[id] ? first_rule(in, keys[id]->next) : NULL, kd_ops[id], &rules->of_op[id]))
            return;
}

/* False if the rest of the file cannot be judged. */
static bool read_schema(const kd_node *node, kd_report *report) {
    kd_word word;
    int64_t schema = 0;
    if (!kd_read_scalar(node, "the schema's number", &word, report))
        return true;
    if (kd_word_integer(word, &schema))
        schema = 0;
    if (schema < 1)
        kd_report_error(report, node->at, "unknown schema '%.*s'; write %d", KD_SHOWN(word), KD_SCHEMA);
    else if (schema > KD_SCHEMA)
        kd_report_error(report, node->at,
                        "schema %" PRId64 " is newer than kerndial %s, which reads schema %d", schema,
                        KD_VERSION, KD_SCHEMA);
    return schema <= KD_SCHEMA;
}

static void read_arch(kd_parse *parse, const kd_node *node, kd_report *report) {
    kd_word word;
    if (!kd_read_scalar(node, "an architecture", &word, report))
        return;
    parse->named = kd_find_target(word);
    if (!parse->named)
        kd_report_error(report, node->at, "%s", kd_last_error());
    else if (parse->wanted && parse->named != parse->wanted && !parse->may_be_foreign)
        kd_report_error(report, node->at, "wrong arch: the file is for %s, but the device is %s",
                        parse->named->name, parse->wanted->name);
}

/* Keys that start with "x-" are the user's own, and a place for anchors. */
static int find_top_field(const void *names, kd_word word) {
    bool users_own = word.length >= 2 && kd_word_is((kd_word){word.at, 2}, "x-");
    return users_own ? KD_IGNORED_FIELD : kd_find_listed_field(names, word);
}

static void read_root(kd_parse *parse, const kd_node *root, kd_rules *rules, kd_report *report) {
    enum { SCHEMA, ARCH, OPS, FIELDS };
    static const char *const names[] = {"schema", "arch", "ops", NULL};
    static const kd_form form = {"a map of schema, arch and ops", find_top_field, (const void *)names};
    const kd_node *keys[FIELDS] = {0};
    /* First in silence, because keys that are unknown here may be right in a newer schema. */
    kd_read_fields(root, &form, keys, &(kd_report){0});
    if (keys[SCHEMA] && !read_schema(keys[SCHEMA]->next, report))
        return;
    kd_read_fields(root, &form, keys, report);
    if (root->kind != KD_NODE_MAP)
        return;
    if (!keys[SCHEMA])
        kd_report_error(report, root->at, "the file lacks 'schema: %d'", KD_SCHEMA);
    if (keys[ARCH])
        read_arch(parse, keys[ARCH]->next, report);
    else
        kd_report_error(report, root->at, "the file lacks 'arch', as in 'arch: %s'",
                        (parse->wanted ? parse->wanted : kd_targets)->name);
    if (parse->may_be_foreign && parse->named && parse->named != parse->wanted)
        return;
    parser in = {parse->named ? parse->named : parse->wanted, report, parse->fills_unnamed};
    read_ops(&in, keys[OPS] ? keys[OPS]->next : NULL, rules);
    /* Nobody would hear the warnings without a log. */
    if (!report->has_error && !report->out_of_memory && report->logger.log)
        kd_warn_of_reach(rules, in.target, !parse->wanted, report);
}

void kd_parse_rules(kd_parse *parse, kd_word text, kd_rules *rules, kd_report *report) {
    *rules = (kd_rules){0};
    parse->named = NULL;
    kd_document document;
    if (kd_document_read(&document, text, report))
        read_root(parse, document.root, rules, report);
    kd_document_free(&document);
}
