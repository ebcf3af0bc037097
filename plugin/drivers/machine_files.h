/* Reads the small text files of /proc and /sys. */
#ifndef KD_DRIVERS_MACHINE_FILES_H
#define KD_DRIVERS_MACHINE_FILES_H

#include <stdint.h>

/* What follows `key` on the first line of <folder>/<name> that opens with it, or NULL. The caller frees it.
 */
char *kd_read_field(const char *folder, const char *name, const char *key);

/* That field as a decimal or 0x number; 0 if there is none. */
int64_t kd_read_number(const char *folder, const char *name, const char *key);

#endif
