#include "tune/rewrite.h"

static const char banner[] = "# Tuned by kerndial ";
static const char rule_mark[] = "# tuned: ";

/* Far above the plugin's limit of 1 MiB, which counts UTF-16 as it was saved. */
enum { CONFIG_LIMIT = 4 << 20 };

int load_config_source(const session *on, config_source *source) {
    kd_config_info config = {.size = sizeof config};
    TRY(checked(api->config_info(on->context, &config)));
    source->content = (blob){resize(NULL, CONFIG_LIMIT, 1), 0};
    int status = checked(api->config_text(on->context, source->content.bytes, CONFIG_LIMIT));
    if (!status) {
        source->content.size = strlen(source->content.bytes);
        status = load_map(config.path, &source->content, &source->document);
    }
    if (status)
        free(source->content.bytes);
    return status;
}

void free_config_source(config_source *source) {
    yaml_document_delete(&source->document);
    free(source->content.bytes);
}

typedef struct writer {
    yaml_document_t *document;
    const rule_list *rules;
    text out;
    const char *unread; /* the source, from the start of line `line` */
    size_t line;
} writer;

static yaml_node_t *node_at(const writer *to, int index) {
    return yaml_document_get_node(to->document, index);
}

/* ---- Comments, which libyaml drops, come from the source's lines ---- */

typedef struct source_line {
    const char *start, *comment, *end; /* `comment` is `end` if there is none */
    bool has_content;
} source_line;

static source_line take_line(writer *to) {
    source_line line = {.start = to->unread, .end = to->unread + strcspn(to->unread, "\r\n")};
    for (line.comment = line.start; line.comment < line.end; line.comment++) {
        if (*line.comment == '#' && (line.comment == line.start || strchr(" \t", line.comment[-1])))
            break;
        line.has_content |= !strchr(" \t", *line.comment);
    }
    to->unread = line.end + (*line.end != '\0') + !strncmp(line.end, "\r\n", 2);
    to->line++;
    return line;
}

/* Copies the comments and blank lines that come before a line of the source. */
static void catch_up(writer *to, size_t number) {
    while (to->line < number && *to->unread) {
        source_line line = take_line(to);
        const char *from = line.has_content ? line.comment : line.start;
        if ((!line.has_content || from < line.end) && strncmp(from, banner, strlen(banner)) != 0)
            text_add(&to->out, "%s%.*s\n", line.has_content ? "    " : "", (int)(line.end - from), from);
    }
}

/* Ends an output line that stands for `node`, with the comment of its line, in the same column if it fits. */
static void end_line(writer *to, const yaml_node_t *node) {
    if (to->line == node->start_mark.line) {
        source_line line = take_line(to);
        const char *last_break = strrchr(to->out.chars, '\n');
        int width = (int)strlen(last_break ? last_break + 1 : to->out.chars);
        int column = (int)(line.comment - line.start);
        if (line.comment < line.end)
            text_add(&to->out, "%*s%.*s", column > width ? column - width : 2, "",
                     (int)(line.end - line.comment), line.comment);
    }
    text_add(&to->out, "\n");
}

/* ---- Values, in flow style ---- */

static void write_scalar(const yaml_node_t *node, text *out) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    const char *chars = (const char *)node->data.scalar.value;
    if (!chars[strspn(chars, plain)] || !strcmp(chars, "<<")) {
        text_add(out, "%s", *chars ? chars : "null");
        return;
    }
    text_add(out, "\"");
    for (; *chars; chars++)
        text_add(out, "%s%c", strchr("\"\\", *chars) ? "\\" : "", (unsigned char)*chars < ' ' ? ' ' : *chars);
    text_add(out, "\"");
}

/* The plugin has accepted this very text, so it has no cycle, and its depth and expanded size are bounded. */
static void write_flow(const writer *to, const yaml_node_t *node, text *out) {
    if (node->type == YAML_SCALAR_NODE) {
        write_scalar(node, out);
    } else if (node->type == YAML_SEQUENCE_NODE) {
        const yaml_node_item_t *first = node->data.sequence.items.start;
        text_add(out, "[");
        for (const yaml_node_item_t *item = first; item < node->data.sequence.items.top; item++) {
            text_add(out, "%s", item == first ? "" : ", ");
            write_flow(to, node_at(to, *item), out);
        }
        text_add(out, "]");
    } else {
        const yaml_node_pair_t *first = node->data.mapping.pairs.start;
        text_add(out, "{");
        for (const yaml_node_pair_t *pair = first; pair < node->data.mapping.pairs.top; pair++) {
            text_add(out, "%s", pair == first ? "" : ", ");
            write_flow(to, node_at(to, pair->key), out);
            text_add(out, ": ");
            write_flow(to, node_at(to, pair->value), out);
        }
        text_add(out, "}");
    }
}

/* "key: value" on a line, or "key:" alone if `value` is NULL. */
static void write_entry(writer *to, const char *indent, const yaml_node_t *key, const yaml_node_t *value) {
    catch_up(to, key->start_mark.line);
    text_add(&to->out, "%s", indent);
    write_flow(to, key, &to->out);
    text_add(&to->out, value ? ": " : ":");
    if (value)
        write_flow(to, value, &to->out);
    end_line(to, key);
}

/* ---- Rules ---- */

static void write_tuned_rule(const rule *tuned, text *out) {
    text_add(out, "    - when: ");
    write_when(tuned, out);
    text_add(out, "\n      use: %s  %s", tuned->use.kernel, rule_mark);
    if (tuned->least_gain == 0)
        text_add(out, "the earlier kernel gave a wrong result\n");
    else if (tuned->most_gain - tuned->least_gain < 0.01)
        text_add(out, "%.2f times as fast\n", tuned->least_gain);
    else
        text_add(out, "%.2f to %.2f times as fast\n", tuned->least_gain, tuned->most_gain);
    if (!tuned->use.params[0])
        return;
    text_add(out, "      params: {");
    for (const char *at = tuned->use.params; *at; at++)
        text_add(out, *at == '=' ? ": " : *at == ' ' ? ", " : "%c", *at);
    text_add(out, "}\n");
}

static void write_tuned_rules(writer *to, const char *op) {
    for (int i = 0; i < to->rules->count; i++)
        if (!strcmp(to->rules->items[i].op, op))
            write_tuned_rule(&to->rules->items[i], &to->out);
}

static bool has_tests_of_a_new_rule(const writer *to, const char *op, const yaml_node_t *old) {
    const yaml_node_t *when = map_value(to->document, old, "when");
    text old_tests = {0}, new_tests = {0};
    if (when)
        write_flow(to, when, &old_tests);
    bool found = false;
    for (int i = 0; when && i < to->rules->count && !found; i++) {
        text_free(&new_tests);
        write_when(&to->rules->items[i], &new_tests);
        found = !strcmp(to->rules->items[i].op, op) && !strcmp(old_tests.chars, new_tests.chars);
    }
    text_free(&old_tests);
    text_free(&new_tests);
    return found;
}

static void write_old_rule(writer *to, const char *op, const yaml_node_t *old) {
    catch_up(to, old->start_mark.line);
    size_t start = to->out.length;
    if (old->type == YAML_MAPPING_NODE && old->data.mapping.style == YAML_BLOCK_MAPPING_STYLE) {
        const yaml_node_pair_t *first = old->data.mapping.pairs.start;
        for (const yaml_node_pair_t *pair = first; pair < old->data.mapping.pairs.top; pair++)
            write_entry(to, pair == first ? "    - " : "      ", node_at(to, pair->key),
                        node_at(to, pair->value));
    } else {
        text_add(&to->out, "    - ");
        write_flow(to, old, &to->out);
        end_line(to, old);
    }
    if (strstr(to->out.chars + start, rule_mark) && has_tests_of_a_new_rule(to, op, old))
        fseek(to->out.stream, (long)start, SEEK_SET);
}

/* ---- The file ---- */

static void write_op(writer *to, const yaml_node_t *key, const yaml_node_t *list) {
    kd_op_info op = {.size = sizeof op};
    for (int index = 0; api->op_info(index, &op) == KD_OK && !scalar_is(key, op.name);)
        index++;
    bool has_rules =
        list->type == YAML_SEQUENCE_NODE && list->data.sequence.items.start < list->data.sequence.items.top;
    write_entry(to, "  ", key, NULL);
    write_tuned_rules(to, op.name);
    for (const yaml_node_item_t *item = has_rules ? list->data.sequence.items.start : NULL;
         has_rules && item < list->data.sequence.items.top; item++)
        write_old_rule(to, op.name, node_at(to, *item));
}

typedef void entry_writer(writer *to, const yaml_node_t *key, const yaml_node_t *value);

/* Visits the entries of `whole` that stand in `part`, which is the map itself or something merged into it. */
static void for_each_entry(writer *to, const yaml_node_t *whole, const yaml_node_t *part,
                           entry_writer *write) {
    if (part->type == YAML_SEQUENCE_NODE)
        for (yaml_node_item_t *item = part->data.sequence.items.start; item < part->data.sequence.items.top;
             item++)
            for_each_entry(to, whole, node_at(to, *item), write);
    if (part->type != YAML_MAPPING_NODE)
        return;
    for (yaml_node_pair_t *pair = part->data.mapping.pairs.start; pair < part->data.mapping.pairs.top;
         pair++) {
        const yaml_node_t *key = node_at(to, pair->key), *value = node_at(to, pair->value);
        if (scalar_is(key, "<<"))
            for_each_entry(to, whole, value, write);
        else if (part == whole ||
                 (key->type == YAML_SCALAR_NODE &&
                  map_value(to->document, whole, (const char *)key->data.scalar.value) == value))
            write(to, key, value);
    }
}

static void write_ops_without_old_rules(writer *to, const yaml_node_t *ops) {
    kd_op_info op = {.size = sizeof op};
    for (int index = 0; api->op_info(index, &op) == KD_OK; index++) {
        bool tuned = false;
        for (int i = 0; i < to->rules->count; i++)
            tuned |= !strcmp(to->rules->items[i].op, op.name);
        if (tuned && !map_value(to->document, ops, op.name)) {
            text_add(&to->out, "  %s:\n", op.name);
            write_tuned_rules(to, op.name);
        }
    }
}

static void write_top_entry(writer *to, const yaml_node_t *key, const yaml_node_t *value) {
    bool is_ops = scalar_is(key, "ops");
    write_entry(to, "", key, is_ops ? NULL : value);
    if (is_ops) {
        for_each_entry(to, value, value, write_op);
        write_ops_without_old_rules(to, value);
    }
}

char *rewrite_config(config_source *source, const rule_list *rules, const char *device_name) {
    writer to = {.document = &source->document, .rules = rules, .unread = source->content.bytes};
    const yaml_node_t *root = yaml_document_get_root_node(to.document);
    text_add(&to.out, "%s" KD_VERSION " on %s. The rules marked \"tuned\" were timed there.\n", banner,
             device_name);
    for_each_entry(&to, root, root, write_top_entry);
    if (!map_value(to.document, root, "ops")) {
        text_add(&to.out, "ops:\n");
        write_ops_without_old_rules(&to, NULL);
    }
    catch_up(&to, SIZE_MAX);
    fclose(to.out.stream);
    return to.out.chars;
}
