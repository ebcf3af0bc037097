/* A ggml graph as a program, with neighbouring nodes fused where one call can do both. */
#ifndef KD_GGML_TRANSLATE_H
#define KD_GGML_TRANSLATE_H

#include "program.h"

/* The device memory that the graph's quantized activations need. */
size_t scratch_bytes_for(const struct ggml_cgraph *graph);

/* False, with the reason logged, if a node is not supported. */
bool translate(const struct ggml_cgraph *graph, void *scratch, gg_program *program);

#endif
