/* What a rule, or a call that forces a kernel, selects. */
#ifndef KD_CONFIG_SELECTION_H
#define KD_CONFIG_SELECTION_H

#include "op.h"

typedef struct kd_selection {
    const kd_kernel *kernel;
    int kernel_index; /* as kd_op_kernel counts */
    int32_t params[KD_MAX_PARAMS];
    uint64_t workspace_bytes;
    int32_t rule, line;
    bool inherited; /* the config does not name the op, so these are of the embedded config */
} kd_selection;

/* The name of a target's embedded config, as a format. */
#define KD_EMBEDDED_CONFIG "embedded:%s.yaml"

#endif
