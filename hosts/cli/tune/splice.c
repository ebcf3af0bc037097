#include "tune/splice.h"

#include "json.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char rule_mark[] = "# tuned: ";

typedef struct splicer {
    const char *content;
    const yaml_tree *shipped;
    const rule_list *rules;
    const char *device_name;
    bool json; /* words get quotes, so that the file stays JSON */
    edit_list *edits;
} splicer;

/* Where and how the items of a list or a map are being written. */
typedef struct cursor {
    size_t at;
    int indent;
    bool flow, needs_comma;
} cursor;

/* ---- Lines ---- */

static size_t line_start(const splicer *s, size_t at) {
    while (at && s->content[at - 1] != '\n')
        at--;
    return at;
}

static int indent_at(const splicer *s, size_t at) {
    return (int)strspn(s->content + line_start(s, at), " ");
}

/* The end of the line on which something ends at `end`. A block scalar ends after its line break. */
static size_t line_end(const splicer *s, size_t end) {
    return s->content[end - 1] == '\n' ? end - 1 : end + strcspn(s->content + end, "\n");
}

/* ---- Copies, in flow style ---- */

static void write_word(splicer *s, const char *word) {
    static const char digits[] = "0123456789";
    bool plain = *word;
    for (const char *at = word; *at; at++)
        plain &= isalnum((unsigned char)*at) || *at == '_';
    if (!strcmp(word, "<<") ||
        (plain && (!s->json || !word[strspn(word, digits)] || !strcmp(word, "null")))) {
        text_add(&s->edits->added, "%s", word);
        return;
    }
    json_t *string = json_of_text(word); /* whose escapes YAML shares */
    char *quoted = json_dumps(string, JSON_ENCODE_ANY);
    text_add(&s->edits->added, "%s", *word && quoted ? quoted : "null");
    free(quoted);
    json_decref(string);
}

/* An alias stays one if it means the same at offset `at` of the new file. */
static void write_copy(splicer *s, node *original, size_t at) {
    const node *value = resolved(original);
    if (value != original && !value->edited && !value->shadowed && value->end <= at) {
        text_add(&s->edits->added, "*%s", value->anchor);
    } else if (value->kind == NODE_SCALAR) {
        write_word(s, value->scalar);
    } else {
        text_add(&s->edits->added, value->kind == NODE_MAP ? "{" : "[");
        for (node *child = value->first; child; child = child->next) {
            text_add(&s->edits->added, "%s", child == value->first ? "" : ", ");
            if (value->kind == NODE_MAP) {
                write_copy(s, resolved(child), at);
                text_add(&s->edits->added, ": ");
                child = child->next;
            }
            write_copy(s, child, at);
        }
        text_add(&s->edits->added, value->kind == NODE_MAP ? "}" : "]");
    }
}

/* An alias of an edited node would change with it, so it becomes a copy of what it was. */
static void detach_aliases(splicer *s, node *first) {
    for (node *child = first; child; child = child->next) {
        detach_aliases(s, child->first);
        if (child->kind == NODE_ALIAS && child->target->edited && !child->edited) {
            write_copy(s, child, child->start);
            add_edit(s->edits, child->start, child->end);
        }
    }
}

/* ---- New lists and maps ---- */

static void start_item(splicer *s, cursor *in, const char *block_mark) {
    text_add(&s->edits->added, "%s\n%*s%s", in->flow && in->needs_comma ? "," : "", in->indent, "",
             in->flow ? "" : block_mark);
    in->needs_comma = true;
}

static void start_entry(splicer *s, cursor *in, const char *key) {
    start_item(s, in, "");
    write_word(s, key);
    text_add(&s->edits->added, ":");
}

static cursor open_nested(splicer *s, cursor outer, const char *bracket) {
    text_add(&s->edits->added, "%s", outer.flow ? bracket : "");
    return (cursor){outer.at, outer.indent + 2, outer.flow};
}

static void close_nested(splicer *s, cursor in, const char *bracket) {
    text_add(&s->edits->added, "%s", in.flow ? bracket : "");
}

static void write_tuned_rule(splicer *s, cursor *in, const rule *tuned) {
    const char *quote = s->json ? "\"" : "";
    cursor fields = {in->at, in->indent + 2, in->flow};
    start_item(s, in, "- ");
    text_add(&s->edits->added, "%s%swhen%s: ", in->flow ? "{" : "", quote, quote);
    write_when(tuned, quote, &s->edits->added);
    fields.needs_comma = true;
    start_entry(s, &fields, "use");
    text_add(&s->edits->added, " %s%s%s", quote, tuned->use.kernel, quote);
    if (!in->flow) {
        text_add(&s->edits->added, "  %s", rule_mark);
        write_gain(tuned, &s->edits->added);
    }
    if (tuned->use.params[0]) {
        start_entry(s, &fields, "params");
        text_add(&s->edits->added, " ");
        write_params(tuned, quote, &s->edits->added);
    }
    close_nested(s, *in, "}");
}

static void write_comment(splicer *s, const cursor *in, const char *comment, const char *name) {
    if (!in->flow)
        text_add(&s->edits->added, "\n%*s# %s %s.", in->indent, "", comment, name);
}

static void write_tuned_rules(splicer *s, cursor *in, const char *op) {
    write_comment(s, in, "Timed by kerndial " KD_VERSION " on", s->device_name);
    for (int i = 0; i < s->rules->count; i++)
        if (!strcmp(s->rules->items[i].op, op))
            write_tuned_rule(s, in, &s->rules->items[i]);
}

/* The value of an op's key: the tuned rules, and copies of those that it had, or else inherited. */
static void write_rule_list(splicer *s, cursor outer, const char *op, node *old) {
    cursor in = open_nested(s, outer, " [");
    write_tuned_rules(s, &in, op);
    const node *list = resolved(old ? old : value_of(value_of(s->shipped->root, "ops"), op));
    for (node *item = list ? list->first : NULL; item; item = item->next) {
        if (item == list->first)
            write_comment(s, &in, old ? "The earlier rules for" : "The shipped rules for", op);
        start_item(s, &in, "- ");
        write_copy(s, item, old ? in.at : 0);
    }
    close_nested(s, in, "]");
}

/* The rules come op by op. */
static bool is_first_of_op(const splicer *s, int index) {
    const rule *tuned = &s->rules->items[index];
    return !index || strcmp(tuned[-1].op, tuned->op) != 0;
}

/* An entry for each tuned op that has none in `own`, with its rules from `old`. Either may be NULL. */
static void write_op_entries(splicer *s, cursor *in, node *own, node *old) {
    for (int i = 0; i < s->rules->count; i++) {
        const char *op = s->rules->items[i].op;
        if (is_first_of_op(s, i) && !own_key(own, op)) {
            start_entry(s, in, op);
            write_rule_list(s, *in, op, value_of(old, op));
        }
    }
}

/* ---- Edits of what is there ---- */

/* For more entries at the end of a map. */
static cursor end_of(const splicer *s, const node *map) {
    const node *last = map->first;
    while (last && last->next)
        last = last->next;
    if (!last)
        return (cursor){map->body, indent_at(s, map->body) + 2, true};
    return (cursor){map->flow ? last->end : line_end(s, last->end), indent_at(s, map->first->start),
                    map->flow, true};
}

/* Removes a key's value, an alias or an empty one, and returns the place for another. */
static cursor remove_value(splicer *s, const node *map, const node *key) {
    node *value = key->next;
    size_t start = value->start;
    while (start > key->end && s->content[start - 1] == ' ')
        start--;
    add_edit(s->edits, start, value->end - (s->content[value->end - 1] == '\n' && !map->flow));
    return (cursor){map->flow ? value->end : line_end(s, value->end), indent_at(s, key->start), map->flow};
}

/* `openings` has the first line of each new rule, as its keys. */
static bool is_superseded(const splicer *s, const json_t *openings, const node *old) {
    const char *start = s->content + old->start;
    size_t length = line_end(s, old->end) - old->start;
    return memmem(start, length, rule_mark, strlen(rule_mark)) && !memchr(start, '&', length) &&
           !memchr(start, '*', length) && json_object_getn(openings, start, strcspn(start, "\n"));
}

static void comment_out(splicer *s, const node *item, int indent) {
    for (size_t at = line_start(s, item->start); at < item->end; at += strspn(s->content + at, "\n")) {
        size_t mark = at + (indent_at(s, at) < indent ? 0 : (size_t)indent);
        text_add(&s->edits->added, "# ");
        add_edit(s->edits, mark, mark);
        at += strcspn(s->content + at, "\n");
    }
}

static void prepend_rules(splicer *s, const char *op, const node *key) {
    const node *list = key->next;
    cursor in = {list->body, indent_at(s, key->start) + 2, true};
    if (!list->flow) { /* after the key, or the list's anchor, so that comments stay with the rule below them
                        */
        bool has_anchor = list->start + 1 < list->body;
        in = (cursor){line_end(s, has_anchor ? list->start + 1 : key->end), indent_at(s, list->body)};
    }
    write_tuned_rules(s, &in, op);
    text_add(&s->edits->added, "%s", list->flow && list->first ? ", " : "");
    add_edit(s->edits, in.at, in.at);
}

static void retire_superseded(splicer *s, const char *op, const node *list) {
    json_t *openings = json_object();
    for (int i = 0; i < s->rules->count; i++) {
        text opening = {0};
        text_add(&opening, "when: ");
        write_when(&s->rules->items[i], "", &opening);
        if (!strcmp(s->rules->items[i].op, op))
            json_object_set_new(openings, opening.chars, json_null());
        text_free(&opening);
    }
    for (const node *item = list->flow ? NULL : list->first; item; item = item->next)
        if (is_superseded(s, openings, item))
            comment_out(s, item, indent_at(s, list->body));
    json_decref(openings);
}

static void edit_ops(splicer *s, node *ops) {
    for (int i = 0; i < s->rules->count; i++) { /* before any copy is made */
        node *key = own_key(ops, s->rules->items[i].op);
        if (key)
            key->next->edited = true;
    }
    for (int i = 0; i < s->rules->count; i++) {
        const char *op = s->rules->items[i].op;
        const node *key = is_first_of_op(s, i) ? own_key(ops, op) : NULL;
        if (key && key->next->kind == NODE_LIST) {
            prepend_rules(s, op, key);
            retire_superseded(s, op, key->next);
        } else if (key) {
            cursor place = remove_value(s, ops, key);
            write_rule_list(s, place, op, key->next);
            add_edit(s->edits, place.at, place.at);
        }
    }
    cursor end = end_of(s, ops);
    write_op_entries(s, &end, ops, ops);
    add_edit(s->edits, end.at, end.at);
}

/* `ops` is absent, empty, an alias or merged in. It gets a map of its own, into which the old one is merged.
 */
static void replace_ops(splicer *s, node *root, const node *key) {
    node *old = value_of(root, "ops");
    cursor place = key ? remove_value(s, root, key) : end_of(s, root);
    if (!key)
        start_entry(s, &place, "ops");
    cursor in = open_nested(s, place, " {");
    if (old && resolved(old)->first) {
        start_entry(s, &in, "<<");
        text_add(&s->edits->added, " ");
        write_copy(s, old, in.at);
    }
    write_op_entries(s, &in, NULL, old);
    close_nested(s, in, "}");
    add_edit(s->edits, place.at, place.at);
}

void splice_rules(yaml_tree *config, const yaml_tree *shipped, const rule_list *rules,
                  const char *device_name, edit_list *edits) {
    if (!rules->count)
        return;
    node *root = config->root, *key = own_key(root, "ops");
    bool json = root->flow && config->content[root->first->start] == '"';
    splicer s = {config->content, shipped, rules, device_name, json, edits};
    if (key)
        key->next->edited = true;
    if (key && key->next->kind == NODE_MAP)
        edit_ops(&s, key->next);
    else
        replace_ops(&s, root, key);
    detach_aliases(&s, root);
}
