#include "document.h"

#include "text.h"

#include <search.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

enum { BLOCK_BYTES = 32 << 10 };

struct kd_block {
    struct kd_block *previous;
    size_t size, used;
    char bytes[];
};

typedef struct anchor {
    const char *name;
    const kd_node *node;
} anchor;

typedef struct reader {
    yaml_parser_t parser;
    const char *text;
    kd_document *document;
    kd_report *report;
    void *anchors; /* a tsearch tree */
    uint32_t weight;
} reader;

static void *allocate(reader *in, size_t bytes) {
    bytes = (bytes + alignof(kd_node) - 1) & -alignof(kd_node);
    struct kd_block *block = in->document->blocks;
    if (!block || block->size - block->used < bytes) {
        size_t size = bytes > BLOCK_BYTES ? bytes : BLOCK_BYTES;
        block = malloc(sizeof *block + size);
        if (!block) {
            in->report->out_of_memory = true;
            return NULL;
        }
        *block = (struct kd_block){in->document->blocks, size, 0};
        in->document->blocks = block;
    }
    block->used += bytes;
    return block->bytes + block->used - bytes;
}

/* A NUL that an escape put inside the word must not cut it short. */
static const char *copy_word(reader *in, kd_word word) {
    char *copy = allocate(in, word.length + 1);
    if (!copy)
        return NULL;
    for (size_t i = 0; i < word.length; i++)
        copy[i] = (char)((unsigned char)word.at[i] < ' ' ? ' ' : word.at[i]);
    copy[word.length] = '\0';
    return copy;
}

static kd_position position_of(yaml_mark_t mark) {
    return (kd_position){(int32_t)mark.line + 1, (int32_t)mark.column + 1};
}

static const char *start_of_line(const char *text, int32_t line) {
    for (; line > 1 && *text; text++)
        line -= *text == '\n';
    return text;
}

/* libyaml places these by their offset alone. */
static void report_encoding_error(reader *in) {
    kd_position at = {1, 1};
    for (size_t i = 0; i < in->parser.problem_offset; i++) {
        if (in->text[i] == '\n')
            at = (kd_position){at.line + 1, 1};
        else
            at.column += (in->text[i] & 0xc0) != 0x80; /* not a continuation byte */
    }
    kd_report_error(in->report, at, "%s (byte 0x%02x); " KD_ENCODING_ADVICE, in->parser.problem,
                    (unsigned char)in->text[in->parser.problem_offset]);
}

static void report_syntax_error(reader *in) {
    const yaml_parser_t *parser = &in->parser;
    kd_position at = position_of(parser->problem_mark);
    const char *line = start_of_line(in->text, at.line);
    int32_t spaces = (int32_t)strspn(line, " ");
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem)
        in->report->out_of_memory = true;
    else if (parser->error == YAML_READER_ERROR)
        report_encoding_error(in);
    else if (line[spaces] == '\t')
        kd_report_error(in->report, (kd_position){at.line, spaces + 1},
                        "a tab indents this line; YAML takes spaces only");
    else if (!strncmp(line, "```", 3))
        kd_report_error(in->report, at, "this is a Markdown fence, not YAML; delete the line");
    else if (parser->context)
        kd_report_error(in->report, at, "%s %s that starts at line %d", parser->problem, parser->context,
                        position_of(parser->context_mark).line);
    else
        kd_report_error(in->report, at, "%s", parser->problem);
}

static bool next_event(reader *in, yaml_event_t *event) {
    bool read = yaml_parser_parse(&in->parser, event);
    if (!read)
        report_syntax_error(in);
    return read;
}

static int compare_anchors(const void *a, const void *b) {
    return strcmp(((const anchor *)a)->name, ((const anchor *)b)->name);
}

/* Called once the node is complete, so that no alias can make a cycle. */
static bool define_anchor(reader *in, const yaml_char_t *name, const kd_node *node) {
    if (!name)
        return true;
    const char *copy = copy_word(in, kd_word_of((const char *)name));
    anchor *entry = copy ? allocate(in, sizeof *entry) : NULL;
    if (!entry)
        return false;
    entry->name = copy;
    anchor **found = (anchor **)tsearch(entry, &in->anchors, compare_anchors);
    if (found)
        (*found)->node = node;
    else
        in->report->out_of_memory = true;
    return found;
}

static bool within_limits(reader *in, kd_position at, int depth, uint32_t weight) {
    in->weight += weight;
    if (depth > KD_MOST_DEPTH)
        kd_report_error(in->report, at, "nesting exceeds the depth limit of %d", KD_MOST_DEPTH);
    else if (in->weight > KD_MOST_NODES)
        kd_report_error(in->report, at,
                        "the file exceeds the limit of %d keys and values after aliases expand",
                        KD_MOST_NODES);
    return depth <= KD_MOST_DEPTH && in->weight <= KD_MOST_NODES;
}

static bool read_alias(reader *in, const yaml_event_t *event, int depth, kd_node *node) {
    anchor wanted = {.name = (const char *)event->data.alias.anchor};
    anchor **found = (anchor **)tfind(&wanted, &in->anchors, compare_anchors);
    kd_position at = node->at;
    if (!found) {
        kd_report_error(in->report, at, "no anchor &%.60s ends before this alias", wanted.name);
        return false;
    }
    *node = *(*found)->node;
    node->next = NULL;
    node->at = at;
    return within_limits(in, at, depth + node->height, node->weight);
}

/* To YAML, the curly quotes of a word processor are letters. */
static kd_word without_curly_quotes(kd_word word) {
    const size_t quote = strlen("“");
    const char *quotes = "“”‘’", *end = word.at + word.length;
    if (word.length >= 2 * quote && memmem(quotes, strlen(quotes), word.at, quote) &&
        memmem(quotes, strlen(quotes), end - quote, quote))
        return kd_word_trim((kd_word){word.at + quote, word.length - 2 * quote});
    return word;
}

static bool read_scalar(reader *in, const yaml_event_t *event, kd_node *node) {
    kd_word word = kd_word_trim((kd_word){(const char *)event->data.scalar.value, event->data.scalar.length});
    word = without_curly_quotes(word);
    bool empty = !word.length || kd_word_is(word, "~") || kd_word_is(word, "null");
    node->kind = empty ? KD_NODE_EMPTY : KD_NODE_SCALAR;
    return (empty || (node->text = copy_word(in, word))) && within_limits(in, node->at, 0, 1) &&
           define_anchor(in, event->data.scalar.anchor, node);
}

static kd_node *read_node(reader *in, const yaml_event_t *event, int depth);

static bool read_children(reader *in, int depth, kd_node *parent) {
    if (!within_limits(in, parent->at, depth + 1, 1))
        return false;
    parent->height = 1;
    for (const kd_node **link = &parent->first;;) {
        yaml_event_t event;
        if (!next_event(in, &event))
            return false;
        bool ended = event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT;
        kd_node *child = ended ? NULL : read_node(in, &event, depth + 1);
        yaml_event_delete(&event);
        if (!child)
            return ended;
        parent->weight += child->weight;
        if (child->height >= parent->height)
            parent->height = child->height + 1;
        *link = child;
        link = &child->next;
    }
}

/* Reads the node that `event` opens, inside `depth` lists and maps. NULL after reporting why. */
static kd_node *read_node(reader *in, const yaml_event_t *event, int depth) {
    kd_node *node = allocate(in, sizeof *node);
    if (!node)
        return NULL;
    *node = (kd_node){.at = position_of(event->start_mark), .weight = 1};
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(in, event, depth, node) ? node : NULL;
    if (event->type == YAML_SCALAR_EVENT)
        return read_scalar(in, event, node) ? node : NULL;
    bool is_list = event->type == YAML_SEQUENCE_START_EVENT;
    const yaml_char_t *name = is_list ? event->data.sequence_start.anchor : event->data.mapping_start.anchor;
    node->kind = is_list ? KD_NODE_LIST : KD_NODE_MAP;
    return read_children(in, depth, node) && define_anchor(in, name, node) ? node : NULL;
}

/* Empty documents, as a stray "---" makes, do not count. */
static bool adopt_root(reader *in, const kd_node *root) {
    if (!root || root->kind == KD_NODE_EMPTY)
        return root;
    if (in->document->root) {
        kd_report_error(in->report, root->at, "a second document starts here; a config is one document");
        return false;
    }
    in->document->root = root;
    return true;
}

static bool read_stream(reader *in) {
    for (yaml_event_type_t previous = YAML_NO_EVENT; previous != YAML_STREAM_END_EVENT;) {
        yaml_event_t event;
        if (!next_event(in, &event))
            return false;
        bool read = previous != YAML_DOCUMENT_START_EVENT || adopt_root(in, read_node(in, &event, 0));
        previous = event.type;
        yaml_event_delete(&event);
        if (!read)
            return false;
    }
    if (!in->document->root)
        kd_report_error(in->report, (kd_position){1, 1},
                        "the file is empty; a config has schema, arch and ops");
    return in->document->root;
}

static void keep_anchor(void *entry) {
    (void)entry; /* the document's blocks own it */
}

bool kd_document_read(kd_document *document, kd_word text, kd_report *report) {
    *document = (kd_document){0};
    reader in = {.text = text.at, .document = document, .report = report};
    bool read = yaml_parser_initialize(&in.parser);
    if (read) {
        yaml_parser_set_input_string(&in.parser, (const unsigned char *)text.at, text.length);
        read = read_stream(&in);
        yaml_parser_delete(&in.parser);
    } else {
        report->out_of_memory = true;
    }
    tdestroy(in.anchors, keep_anchor);
    return read;
}

void kd_document_free(kd_document *document) {
    for (struct kd_block *block = document->blocks, *previous; block; block = previous) {
        previous = block->previous;
        free(block);
    }
    *document = (kd_document){0};
}
