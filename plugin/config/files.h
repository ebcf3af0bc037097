/* Whole files and their paths. */
#ifndef KD_CONFIG_FILES_H
#define KD_CONFIG_FILES_H

#include "error.h"

#include <limits.h>
#include <stddef.h>

/* Reads to the end, but at most `limit` + 1 bytes, and adds a NUL. Returns memory to free, or NULL with
 * errno. */
char *kd_read_all(int descriptor, size_t limit, size_t *length);
char *kd_read_file(const char *path, size_t limit, size_t *length);

/* Makes a path that outlasts a change of directory. It keeps symbolic links, which may be swapped later. */
kd_status kd_absolute_path(const char *path, char absolute[PATH_MAX]);

/* Fails with "<path>: cannot <action>: <what errno says>". */
kd_status kd_fail_file(const char *path, const char *action);

#endif
