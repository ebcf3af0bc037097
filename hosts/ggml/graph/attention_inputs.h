/* The fusion of llama.cpp's nodes from the products of Q, K and V to flash attention. */
#ifndef KD_GGML_ATTENTION_INPUTS_H
#define KD_GGML_ATTENTION_INPUTS_H

#include "graph/fusions.h"

gg_fusion_lowering fuse_attention_inputs;

#endif
