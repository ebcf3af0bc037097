/* Single nodes of a ggml graph as calls. */
#ifndef KD_GGML_NODES_H
#define KD_GGML_NODES_H

#include "program.h"

/* From types, shapes and options alone: the node need not have memory yet. */
bool node_is_supported(const struct ggml_tensor *node);

/* False for views and for nodes without elements. */
bool node_computes(const struct ggml_tensor *node);

/* For a supported node that computes. A gemm_i8 has its floating activations as `x`, and no `q` yet. */
gg_step step_of(const struct ggml_tensor *node);

#endif
