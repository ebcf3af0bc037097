/* Checks every kernel of a device against float64 references: on fixed cases that broke other libraries, and
 * on seeded random ones; and then the replay of a graph. It shares no code with the kernels. */
#ifndef KD_CONFORMANCE_SELFTEST_H
#define KD_CONFORMANCE_SELFTEST_H

#include <conformance/error.h>
#include <kerndial/kerndial.h>
#include <stdbool.h>

typedef enum kd_effort {
    KD_EFFORT_FULL,  /* on a card, with the shapes of real models */
    KD_EFFORT_QUICK, /* fewer and smaller cases */
    KD_EFFORT_LONG   /* many more cases, and the shapes of real models on every device */
} kd_effort;

typedef enum kd_selftest_part { KD_PART_ALL, KD_PART_FIXED, KD_PART_RANDOM } kd_selftest_part;

typedef struct kd_kernel_report {
    const char *op, *kernel;
    int64_t runs; /* calls that it accepted; a kernel with none fails the selftest */
    int64_t failures;
    double worst; /* the largest error, as a fraction of its bound */
} kd_kernel_report;

/* A zero field means the default. Callbacks are optional, and never run at the same time as each other. */
typedef struct kd_selftest_options {
    kd_effort effort;
    kd_selftest_part part;
    const char *op;     /* only this op */
    const char *kernel; /* only kernels of this name */
    uint64_t seed;
    int64_t cases;      /* random cases, over all ops; the default depends on effort and device */
    const char *replay; /* only this case, named as a failure names it; it needs no seed, op or effort */
    int threads;        /* of the host, each with a stream of its own; 0 picks a number for the device */
    void (*starting)(void *user, const char *replay); /* before each case, so that a crash can be traced */
    void (*progress)(void *user, int64_t done, int64_t total);
    /* For the first few failures of each kernel: its tensors, its options and the first wrong element. */
    void (*failure)(void *user, const char *replay, const char *report);
    /* At the end, once for each kernel that this processor can run. */
    void (*kernel_done)(void *user, const kd_kernel_report *report);
    void *user;
} kd_selftest_options;

typedef struct kd_selftest_result {
    int64_t cases;
    int64_t skipped; /* cases for which the device had too little memory */
    int64_t runs;    /* a case runs once for each kernel and parameter value that accepts it */
    int64_t failures;
    int graph_nodes; /* of the case "graph"; 0 if it was left out, or the runtime cannot capture */
    int kernels;
    int kernels_never_run;
    bool passed;
} kd_selftest_result;

/* KD_OK means that the test was carried out; `result` says whether it passed. */
kd_status kd_selftest(const kd_api *api, kd_context *context, const kd_selftest_options *options,
                      kd_selftest_result *result);

#endif
