/* The state of a libcuda.so.1 that runs nothing. A test finds it with dlsym(library, "hollow_cuda"). */
#ifndef KD_TEST_GUEST_HOLLOW_CUDA_H
#define KD_TEST_GUEST_HOLLOW_CUDA_H

enum { HOLLOW_CUDA_FAILURE = 999 };

typedef struct hollow_card {
    int major, minor, multiprocessors;
    unsigned shared_bytes; /* the most that a block may ask for */
} hollow_card;

typedef struct hollow_cuda_state {
    hollow_card card;
    long countdown;     /* to a call that gives HOLLOW_CUDA_FAILURE; 0 for none */
    const char *failed; /* that call */

    int pushed;   /* contexts */
    int retained; /* references to the primary context */
    int objects;  /* modules, allocations, streams, events and graphs that live */
    long launches;
} hollow_cuda_state;

#endif
