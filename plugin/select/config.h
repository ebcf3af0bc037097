/* A config: where it is found, and the rules that it holds. */
#ifndef KD_SELECT_CONFIG_H
#define KD_SELECT_CONFIG_H

#include "files.h"
#include "rules.h"

#include <stdatomic.h>

enum { KD_MOST_CONFIG_BYTES = 1 << 20 };

typedef struct kd_config {
    kd_rules rules;
    char *text; /* in UTF-8 */
    atomic_int owners;
    uint64_t hash;       /* of the bytes that were read */
    char path[PATH_MAX]; /* absolute, or "embedded:<arch>.yaml" */
} kd_config;

/* Loads `named`, a file or a folder of <arch>.yaml; NULL follows the lookup order. Logs each error. */
kd_status kd_config_load(const char *named, const kd_target *target, const kd_logger *logger,
                         kd_config **config);

/* Loads the source of `present` again. */
kd_status kd_config_load_again(const kd_config *present, const kd_target *target, const kd_logger *logger,
                               kd_config **config);

/* The hash that the source would have now; 0 if it is not a regular file that can be read. */
uint64_t kd_config_hash_on_disk(const kd_config *config);

/* Frees the config when its last owner lets go. NULL is ignored. */
void kd_config_release(kd_config *config);

#endif
