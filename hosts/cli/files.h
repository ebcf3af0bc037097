/* Reads whole files, and writes files whole or not at all. */
#ifndef KD_CLI_FILES_H
#define KD_CLI_FILES_H

#include "text.h"

#include <limits.h>
#include <stdio.h>

/* Reads a file or a pipe of at most `limit` bytes. The caller frees the text, after a failure too. */
int read_file(const char *path, size_t limit, text *content);

/* The same, as UTF-8 without a byte order mark, whether it was saved so or as UTF-16. */
int read_text_file(const char *path, size_t limit, text *content);

/* A file that is written under a temporary name beside its destination. Start from {0}, and always end with
 * discard_draft. */
typedef struct draft {
    FILE *stream;
    char path[PATH_MAX]; /* empty if the destination is a device or a pipe, which is written directly */
    char destination[PATH_MAX];
} draft;

int open_draft(draft *file, const char *destination);

/* Puts the content on disk. After this, only a race with another program can make publish_draft fail. */
int close_draft(draft *file);
int publish_draft(draft *file);

/* Removes the draft unless it was published. */
void discard_draft(draft *file);

#endif
