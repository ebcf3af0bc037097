/* The state of a libcuda.so.1 that runs nothing. A test finds it with dlsym(library, "stub_cuda"). */
#ifndef KD_TEST_GUEST_STUB_CUDA_H
#define KD_TEST_GUEST_STUB_CUDA_H

#include <stdbool.h>

enum { STUB_CUDA_FAILURE = 999 };

typedef struct stub_card {
    int major, minor, multiprocessors;
    unsigned shared_bytes; /* the most that a block may have, static and dynamic */
    bool integrated;
} stub_card;

typedef struct stub_cuda_state {
    stub_card card;
    bool reads_ptx;     /* it takes PTX alone, and holds each launch to its bounds */
    long countdown;     /* to a call that gives STUB_CUDA_FAILURE; 0 for none */
    const char *failed; /* that call */

    int pushed;   /* contexts */
    int retained; /* references to the primary context */
    int objects;  /* modules, allocations, streams, events and graphs that live */
    int compiled; /* modules, from PTX */
    long launches;
} stub_cuda_state;

#endif
