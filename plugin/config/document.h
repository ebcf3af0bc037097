/* A YAML document as a tree, read through libyaml's events so that limits apply while it is being read. */
#ifndef KD_CONFIG_DOCUMENT_H
#define KD_CONFIG_DOCUMENT_H

#include "notation/word.h"
#include "report.h"

/* Both hold after aliases expand, which bounds the time of any walk over the tree. */
enum { KD_MOST_DEPTH = 32, KD_MOST_NODES = 400000 };

enum kd_node_kind { KD_NODE_EMPTY, KD_NODE_SCALAR, KD_NODE_LIST, KD_NODE_MAP };

/* An alias is a copy of its anchor's node, with which it shares text and children. */
typedef struct kd_node kd_node;
struct kd_node {
    union {
        const char *text;     /* of a scalar, without the spaces around it */
        const kd_node *first; /* child of a list or map; in a map, keys and values alternate */
    };
    const kd_node *next; /* sibling */
    kd_position at;
    uint32_t weight; /* how many nodes it expands to */
    uint8_t height;  /* how many lists and maps nest in it */
    uint8_t kind;    /* enum kd_node_kind */
};

typedef struct kd_document {
    const kd_node *root;
    struct kd_block *blocks;
} kd_document;

/* `text` is from kd_config_text_of. False after reporting why. Free the document either way. */
bool kd_document_read(kd_document *document, kd_word text, kd_report *report);
void kd_document_free(kd_document *document);

#endif
