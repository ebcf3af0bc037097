/* A config as a tree of places in its text. libyaml's own tree forgets where aliases stand. */
#ifndef KD_CLI_YAML_TREE_H
#define KD_CLI_YAML_TREE_H

#include "text.h"

typedef struct node {
    enum { NODE_SCALAR, NODE_LIST, NODE_MAP, NODE_ALIAS } kind;
    bool flow;
    char *scalar, *anchor;
    struct node *first, *next; /* a map's children are its keys and values in turn */
    struct node *target;       /* of an alias */
    bool shadowed;             /* a later anchor has the same name */
    bool edited;               /* for the tree's user */

    /* Offsets in the text. `start` is before any anchor; `body` is after a list's first dash or a bracket. */
    size_t start, body, end;
} node;

typedef struct yaml_tree {
    const char *content;
    node *documents, *root;
} yaml_tree;

/* `content`, which is borrowed, is from config_text. The plugin has accepted it, so its depth and expanded
 * size are bounded. Call free_tree after a failure too. */
int parse_tree(const char *content, yaml_tree *tree);
void free_tree(yaml_tree *tree);

/* The node that an alias stands for, or any other itself. */
node *resolved(node *any);

/* The key of that name in the map itself, whose `next` is its value. NULL if there is none, or no map. */
node *own_key(node *map, const char *name);

/* The value of a key, through aliases and merge keys. */
node *value_of(node *map, const char *name);

#endif
