/* YAML, and so JSON, as libyaml's tree. */
#ifndef KD_CLI_YAML_FILE_H
#define KD_CLI_YAML_FILE_H

#include "files.h"

#include <yaml.h>

/* Loads the first document that is a map. On success the caller calls yaml_document_delete. */
int load_map(const char *path, const blob *content, yaml_document_t *document);

/* Whether the node is this scalar, in any letter case and with any spaces around it. */
bool scalar_is(const yaml_node_t *node, const char *word);

/* The value of a key, through merge keys too. NULL if it is absent or `map` is not a map. */
yaml_node_t *map_value(yaml_document_t *document, const yaml_node_t *map, const char *key);

#endif
