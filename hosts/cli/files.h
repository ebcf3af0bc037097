/* Reads whole files. */
#ifndef KD_CLI_FILES_H
#define KD_CLI_FILES_H

#include "text.h"

/* Reads a file or a pipe of at most `limit` bytes. The caller frees the text, after a failure too. */
int read_file(const char *path, size_t limit, text *content);

/* The same, as UTF-8 without a byte order mark, whether it was saved so or as UTF-16. */
int read_text_file(const char *path, size_t limit, text *content);

#endif
