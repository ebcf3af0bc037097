/* The architectures of kernels/arch/targets.def, and what the build embedded for each. */
#ifndef KD_TARGET_H
#define KD_TARGET_H

#include "kernel.h"

extern const kd_target kd_targets[];
extern const int kd_target_count;

/* By name or alias; NULL if unknown. */
const kd_target *kd_target_find(const char *name);

/* Whether the build has kernels for a GPU target. */
bool kd_target_is_built(const kd_target *target);

/* A file that the build embedded: "<module>.co.gz", "<module>.cubin.gz", "<module>.ptx.gz" or
 * "config.yaml". */
typedef struct kd_embedded {
    const char *target, *name;
    const char *begin, *end; /* a NUL follows, outside the range */
} kd_embedded;

/* NULL if the build left it out. */
const kd_embedded *kd_embedded_find(const kd_target *target, const char *name);

#endif
