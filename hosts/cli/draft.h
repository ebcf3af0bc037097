/* Writes a file whole or not at all, even if a signal stops the program. */
#ifndef KD_CLI_DRAFT_H
#define KD_CLI_DRAFT_H

#include <limits.h>
#include <stdio.h>

/* A file that is written under a temporary name beside its destination. Start from {0}, and always end with
 * discard_draft. */
typedef struct draft {
    FILE *stream;
    char path[PATH_MAX]; /* empty if the destination is a device or a pipe, which is written directly */
    char destination[PATH_MAX];
    struct draft *volatile next; /* of those that a signal would remove */
} draft;

int open_draft(draft *file, const char *destination);

/* Puts the content on disk. After this, only a race with another program can make publish_draft fail. */
int close_draft(draft *file);
int publish_draft(draft *file);

/* Removes the draft unless it was published. */
void discard_draft(draft *file);

#endif
