/* Reads whole files. */
#ifndef KD_CLI_FILES_H
#define KD_CLI_FILES_H

#include "text.h"

typedef struct blob {
    char *bytes; /* with a null after them */
    size_t size;
} blob;

/* Reads a file or a pipe of at most `limit` bytes. The caller frees the bytes, after a failure too. */
int read_file(const char *path, size_t limit, blob *content);

/* The same for UTF-8 text, without its byte order mark. */
int read_text_file(const char *path, size_t limit, blob *content);

#endif
