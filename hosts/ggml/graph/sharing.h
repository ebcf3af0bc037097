/* Passes over a program for products that have the same activations. */
#ifndef KD_GGML_SHARING_H
#define KD_GGML_SHARING_H

#include "graph/program.h"

/* They are quantized once, by the step that computes them if it can. */
void share_activations(gg_program *program);

/* Two products that share codes become one call with a batch of 2. */
void pair_products(gg_program *program);

#endif
