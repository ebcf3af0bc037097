/* Edits of a config's text, made in the bytes of its file so that all else stays as it was saved. */
#ifndef KD_CLI_EDITS_H
#define KD_CLI_EDITS_H

#include "text.h"

/* Start from {0}, and end with free_edits. */
typedef struct edit_list {
    text added;
    struct edit *items;
    size_t count;
} edit_list;

/* Puts what `added` has gained since the last edit in the place of the text from `start` to `end`. */
void add_edit(edit_list *edits, size_t start, size_t end);

/* `content` is from config_text, and `file` is what it was read from, or NULL. UTF-16 comes out as UTF-8. */
void write_edited(edit_list *edits, const char *content, const char *file, FILE *to);

void free_edits(edit_list *edits);

#endif
