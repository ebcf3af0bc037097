/* The fusion of llama.cpp's nodes from the products of Q, V and K to the scores. */
#ifndef KD_GGML_ATTENTION_INPUTS_H
#define KD_GGML_ATTENTION_INPUTS_H

#include "graph/fusions.h"

gg_fusion_lowering attention_inputs;

#endif
