/* Released kernels that are gone. Loading a config rewrites the rules that still use them. */
#ifndef KD_CONFIG_RETIRED_H
#define KD_CONFIG_RETIRED_H

typedef struct kd_retired_kernel {
    const char *op, *name;
    const char *successor; /* of several rows for a name, a target takes the first whose successor it has */
    const char *params;    /* "name=value ..." in place of the rule's own; NULL keeps those */
} kd_retired_kernel;

/* Ends in a row of NULLs. */
extern const kd_retired_kernel kd_retired_kernels[];

#endif
