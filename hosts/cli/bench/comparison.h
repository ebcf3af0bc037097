/* One problem on a device, and the kernels that are checked and timed on it. They share its tensors. */
#ifndef KD_CLI_COMPARISON_H
#define KD_CLI_COMPARISON_H

#include "problems/list.h"

#include <conformance/workload.h>

typedef struct trial {
    candidate who;
    double seconds; /* per call; 0 until it is timed */
    double fastest; /* per call, in the fastest of all its replays */
    double spread;  /* between the quartiles of its timings, as a fraction of their median */
    double error;   /* the worst, as a fraction of its bound */
    bool wrong;
} trial;

typedef struct comparison {
    const session *on;
    const problem *task;
    kd_workload *workload;
    kd_workload_info info;
    trial *trials; /* the first is the forced kernel, or else the choice of the rules */
    int count;
    uint64_t cold_bytes; /* touching this much empties the caches */
    void *evictor;       /* that much memory, if it has been needed */
} comparison;

/* With `all_kernels`, each kernel and parameter value that accepts the problem takes part. Close it after a
 * failure too. */
int open_comparison(const session *on, const problem *task, bool all_kernels, comparison *compared);
void close_comparison(comparison *compared);

/* Makes the tensors, which every step below needs. */
int load_workload(comparison *compared);

/* Passes on the status of a step; after a failure, such as a fault, it says which kernel was running. */
int blame(const comparison *compared, const trial *entry, int status);

/* Compares the result with the reference. A wrong one is reported and marked, and is no failure. */
int check_trial(comparison *compared, trial *entry);

/* As "mfma_64x64 split_k=4". */
typedef struct candidate_name {
    char text[sizeof(candidate)];
} candidate_name;

candidate_name name_of(const candidate *who);

#endif
