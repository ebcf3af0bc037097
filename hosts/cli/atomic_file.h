/* Output files that are replaced whole or not at all, even if a signal stops the program. */
#ifndef KD_CLI_ATOMIC_FILE_H
#define KD_CLI_ATOMIC_FILE_H

#include "files.h"

#include <limits.h>

/* Written under a temporary name beside its destination. Start from {0}, and always end with atomic_discard.
 */
typedef struct atomic_file {
    FILE *stream;
    char temporary[PATH_MAX]; /* empty if the destination is a device or a pipe, which is written directly */
    char destination[PATH_MAX]; /* with links resolved */

    bool existed;
    bool in_place;                     /* a rename would lose the destination's owner or ACL */
    blob previous;                     /* what a commit in place overwrote */
    struct atomic_file *volatile next; /* of those that a signal would remove */
} atomic_file;

/* Fails if the destination cannot be written. One that exists keeps its owner, group and mode. */
int atomic_open(atomic_file *file, const char *destination);

/* Closes the stream and puts the content on disk. */
int atomic_close(atomic_file *file);

/* Replaces the destinations of these closed files, all or none. Files that were never opened are passed over.
 */
int atomic_commit(atomic_file *const *files, int count);

void atomic_discard(atomic_file *file);

#endif
