#include "tune/yaml_tree.h"

#include <ctype.h>
#include <search.h>
#include <yaml.h>

typedef struct reader {
    yaml_parser_t parser;
    const char *content;
    size_t *offsets; /* of each character, which is what libyaml's marks count */
    void *anchors;   /* a tsearch tree */
} reader;

static size_t *index_characters(const char *content) {
    size_t size = strlen(content), *offsets = resize(NULL, size + 1, sizeof *offsets);
    for (size_t at = 0, count = 0; at <= size; at++)
        if ((content[at] & 0xc0) != 0x80)
            offsets[count++] = at;
    return offsets;
}

static int by_anchor(const void *a, const void *b) {
    return strcmp(((const node *)a)->anchor, ((const node *)b)->anchor);
}

static void define_anchor(reader *in, const yaml_char_t *name, node *named) {
    if (!name)
        return;
    named->anchor = formatted("%s", (const char *)name);
    node **known = (node **)tsearch(named, &in->anchors, by_anchor);
    if (known && *known != named) {
        (*known)->shadowed = true;
        *known = named;
    }
}

static int read_children(reader *in, node *parent);

static int read_node(reader *in, const yaml_event_t *event, node *read) {
    *read = (node){.start = in->offsets[event->start_mark.index], .end = in->offsets[event->end_mark.index]};
    read->body = read->end;
    if (event->type == YAML_ALIAS_EVENT) {
        node **found =
            (node **)tfind(&(node){.anchor = (char *)event->data.alias.anchor}, &in->anchors, by_anchor);
        read->kind = NODE_ALIAS;
        read->target = found ? *found : NULL;
        return found ? 0 : fail("the config has no anchor &%s", (const char *)event->data.alias.anchor);
    }
    if (event->type == YAML_SCALAR_EVENT) {
        read->scalar = formatted("%s", (const char *)event->data.scalar.value);
        define_anchor(in, event->data.scalar.anchor, read);
        return 0;
    }
    bool is_list = event->type == YAML_SEQUENCE_START_EVENT;
    read->kind = is_list ? NODE_LIST : NODE_MAP;
    read->flow = is_list ? event->data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE
                         : event->data.mapping_start.style == YAML_FLOW_MAPPING_STYLE;
    read->body +=
        is_list && !read->flow && in->content[read->body] == '-'; /* only an unindented one is past it */
    TRY(read_children(in, read));
    define_anchor(in, is_list ? event->data.sequence_start.anchor : event->data.mapping_start.anchor, read);
    return 0;
}

/* A block ends with its last child, and not with the comments that follow it. */
static int read_children(reader *in, node *parent) {
    int status = 0;
    bool ended = false;
    for (node **link = &parent->first; !ended && !status;) {
        yaml_event_t event;
        if (!yaml_parser_parse(&in->parser, &event))
            return fail("line %zu of the config: %s", in->parser.problem_mark.line + 1,
                        in->parser.problem ? in->parser.problem : "out of memory");
        ended = event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT ||
                event.type == YAML_STREAM_END_EVENT;
        if (ended && parent->flow) {
            parent->end = in->offsets[event.end_mark.index];
        } else if (!ended && event.type >= YAML_ALIAS_EVENT) { /* not a stream's or a document's bounds */
            *link = resize(NULL, 1, sizeof(node));
            status = read_node(in, &event, *link);
            parent->end = (*link)->end;
            link = &(*link)->next;
        }
        yaml_event_delete(&event);
    }
    return status;
}

static void free_nodes(node *first) {
    for (node *next; first; first = next) {
        next = first->next;
        free_nodes(first->first);
        free(first->scalar);
        free(first->anchor);
        free(first);
    }
}

static void keep_node(void *entry) {
    (void)entry;
}

int parse_tree(const char *content, yaml_tree *tree) {
    *tree = (yaml_tree){content};
    reader in = {.content = content};
    if (!yaml_parser_initialize(&in.parser))
        return fail("out of memory");
    in.offsets = index_characters(content);
    yaml_parser_set_input_string(&in.parser, (const unsigned char *)content, strlen(content));
    node stream = {0};
    int status = read_children(&in, &stream);
    yaml_parser_delete(&in.parser);
    tdestroy(in.anchors, keep_node);
    free(in.offsets);

    tree->documents = stream.first;
    for (node *document = stream.first; document;
         document = document->next) /* a stray "---" makes an empty one */
        if (document->kind == NODE_MAP)
            tree->root = document;
    return status || tree->root ? status : fail("the config holds no keys and values");
}

void free_tree(yaml_tree *tree) {
    free_nodes(tree->documents);
}

node *resolved(node *any) {
    return any && any->kind == NODE_ALIAS ? any->target : any;
}

/* The plugin takes any letter case, and spaces or curly quotes around a name. */
static bool is_named(node *key, const char *name) {
    const char *at = resolved(key)->scalar;
    for (; at && *at; at++) {
        if (!isgraph((unsigned char)*at))
            continue;
        if (tolower((unsigned char)*at) != *name)
            return false;
        name++;
    }
    return at && !*name;
}

node *own_key(node *map, const char *name) {
    for (node *key = map && map->kind == NODE_MAP ? map->first : NULL; key; key = key->next->next)
        if (is_named(key, name))
            return key;
    return NULL;
}

node *value_of(node *map, const char *name) {
    map = resolved(map);
    node *key = own_key(map, name), *found = key ? key->next : NULL;
    bool is_list = map && map->kind == NODE_LIST; /* of maps to merge */
    for (node *child = map ? map->first : NULL; child && !found; child = child->next) {
        bool merges = is_list || is_named(child, "<<");
        if (!is_list && child->next)
            child = child->next;
        found = merges ? value_of(child, name) : NULL;
    }
    return found;
}
