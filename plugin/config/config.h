/* A config: where it is found, and the rules that it holds. */
#ifndef KD_CONFIG_CONFIG_H
#define KD_CONFIG_CONFIG_H

#include "message.h"
#include "rules.h"

#include <limits.h>
#include <stdatomic.h>

typedef struct kd_config {
    kd_rules rules; /* of every op: those that the text does not name have the embedded config's */
    char *text;     /* in UTF-8 */
    atomic_int owners;
    uint64_t hash;       /* of the bytes that were read */
    char path[PATH_MAX]; /* absolute, or "embedded:<arch>.yaml" */
} kd_config;

/* Loads `named`: a file, a folder of <arch>.yaml, or "embedded:<arch>.yaml". NULL follows the lookup order.
 * Logs each error. */
kd_status kd_config_load(const char *named, const kd_target *target, kd_logger logger, kd_config **config);

/* Checks a file against the architecture that it names. */
kd_status kd_config_check_file(const char *path, kd_logger logger);

/* The hash that the source would have now; 0 if it is not a regular file that can be read. */
uint64_t kd_config_hash_on_disk(const kd_config *config);

/* Frees the config when its last owner lets go. NULL is ignored. */
void kd_config_release(kd_config *config);

#endif
