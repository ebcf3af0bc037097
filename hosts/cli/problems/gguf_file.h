/* The tensor table of a GGUF file, which may be split into parts. No weights are read. */
#ifndef KD_CLI_GGUF_FILE_H
#define KD_CLI_GGUF_FILE_H

#include "cli.h"

typedef struct gguf_tensor {
    char name[64];    /* ggml's own limit */
    const char *type; /* ggml's name for it, which lasts as long as the program */
    size_t bytes;
    int64_t lengths[4]; /* zeros if the library is too old to give them, which none from 1.0.0 on is */
} gguf_tensor;

typedef struct gguf_model {
    gguf_tensor *tensors;
    size_t tensor_count;
    int64_t slots;    /* the experts that a token takes; 0 if the model does not say */
    char *first_part; /* the file that llama.cpp must be given */
} gguf_model;

/* By its name, or else by its first bytes. */
bool is_gguf(const char *path);

/* Whether it can be read and begins as it should. This needs no library. */
int check_gguf_magic(const char *path);

/* `library` is a libggml-base, as dlopen takes it. Any part of a split model stands for them all. Free the
 * model after a failure too. */
int read_gguf(const char *path, const char *library, gguf_model *model);
void free_gguf(gguf_model *model);

#endif
