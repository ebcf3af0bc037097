#include "yaml_file.h"

#include <strings.h>

enum { MAX_MERGE_VISITS = 1000 };

int load_map(const char *path, const blob *content, yaml_document_t *document) {
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return fail("out of memory");
    yaml_parser_set_input_string(&parser, (const unsigned char *)content->bytes, content->size);
    int status = 0;
    while (!status) {
        if (!yaml_parser_load(&parser, document)) {
            status = fail("%s:%zu:%zu: %s", path, parser.problem_mark.line + 1,
                          parser.problem_mark.column + 1, parser.problem ? parser.problem : "out of memory");
            break;
        }
        const yaml_node_t *root = yaml_document_get_root_node(document);
        if (root && root->type == YAML_MAPPING_NODE)
            break;
        if (!root)
            status = fail("%s holds no keys and values", path);
        yaml_document_delete(document);
    }
    yaml_parser_delete(&parser);
    return status;
}

bool scalar_is(const yaml_node_t *node, const char *word) {
    if (node->type != YAML_SCALAR_NODE)
        return false;
    const char *chars = (const char *)node->data.scalar.value;
    chars += strspn(chars, " \t");
    size_t length = strlen(word);
    return !strncasecmp(chars, word, length) && !chars[length + strspn(chars + length, " \t\n")];
}

/* `*visits` bounds the search, as aliases can make cycles. */
static yaml_node_t *search(yaml_document_t *document, const yaml_node_t *node, const char *key, int *visits) {
    yaml_node_t *found = NULL;
    if (--*visits < 0)
        return NULL;
    if (node->type == YAML_SEQUENCE_NODE) {
        const yaml_node_item_t *item = node->data.sequence.items.start;
        for (; !found && item < node->data.sequence.items.top; item++)
            found = search(document, yaml_document_get_node(document, *item), key, visits);
    }
    if (node->type != YAML_MAPPING_NODE)
        return found;
    for (yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top;
         pair++) {
        const yaml_node_t *name = yaml_document_get_node(document, pair->key);
        yaml_node_t *value = yaml_document_get_node(document, pair->value);
        if (scalar_is(name, key))
            return value;
        if (!found && scalar_is(name, "<<"))
            found = search(document, value, key, visits);
    }
    return found;
}

yaml_node_t *map_value(yaml_document_t *document, const yaml_node_t *map, const char *key) {
    int visits = MAX_MERGE_VISITS;
    return map && map->type == YAML_MAPPING_NODE ? search(document, map, key, &visits) : NULL;
}
