/* The shapes and types of a GGUF file's weights. */
#ifndef KD_CLI_GGUF_H
#define KD_CLI_GGUF_H

#include "problems/gguf_file.h"
#include "problems/shapes.h"

/* Reads the tensor table, and no weights. Any part of a split model stands for them all. */
int read_gguf_shapes(const char *path, model_shapes *shapes);

#endif
