/* Single nodes of a ggml graph as steps. A lowering says what a node means in the plugin's terms. Whether the
 * plugin takes those types and sizes is for a dry run to say. */
#ifndef KD_GGML_LOWER_H
#define KD_GGML_LOWER_H

#include "graph/program.h"

/* Appends the node's steps; the last writes its result. False if the plugin has no call that means the same.
 * The node need not have memory or elements. */
bool lower(gg_program *program, const struct ggml_tensor *node);

#endif
