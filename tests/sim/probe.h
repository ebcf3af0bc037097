// What the proof kernels and their host share.
#ifndef SIM_PROBE_H
#define SIM_PROBE_H

#include "arch/convert.h"

enum { PROBE_THREADS = 128 };

// Of the float operands of gpu/matrix.c.
enum { MATRIX_ROWS = 32, MATRIX_DEPTH = 64 };

typedef struct probe_args {
    KD_GLOBAL uint32_t *out;
    const KD_GLOBAL uint32_t *in;
    uint32_t choice;
} probe_args;

#define PROBE(name) KD_KERNEL(name, PROBE_THREADS, 1, probe_args)

#endif
