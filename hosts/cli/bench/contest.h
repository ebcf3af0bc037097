/* One problem on a device, and the kernels that are checked and timed on it. They share its tensors. */
#ifndef KD_CLI_CONTEST_H
#define KD_CLI_CONTEST_H

#include "bench/problems.h"

#include <conformance/workload.h>

typedef struct trial {
    candidate who;
    double seconds; /* per call; 0 until it is timed */
    double spread;  /* between the quartiles of its timings, as a fraction of their median */
    double error;   /* the worst, as a fraction of its bound */
    bool wrong;
} trial;

typedef struct contest {
    const session *on;
    const problem *task;
    kd_workload *workload;
    kd_workload_info info;
    trial *trials; /* the first is the forced kernel, or else the choice of the rules */
    int count;
    uint64_t cold_bytes; /* touching this much empties the caches */
    void *evictor;       /* that much memory, if it has been needed */
} contest;

/* With `everyone`, each kernel and parameter value that accepts the problem takes part. Close it after a
 * failure too. */
int open_contest(const session *on, const problem *task, bool everyone, contest *match);
void close_contest(contest *match);

/* Passes on the status of a step; after a failure, such as a fault, it says which kernel was running. */
int blame(const contest *match, const trial *entry, int status);

/* Compares the result with the reference. A wrong one is reported and marked, and is no failure. */
int check_trial(contest *match, trial *entry);

/* A rough time, from one or two plain calls. */
int probe_trial(contest *match, trial *entry);

enum { MAX_TIMED_TOGETHER = 6, MAX_REPLAYS = 9 };

/* The median of graph replays with cold caches, for trials that have been probed. They take turns, so that a
 * drifting clock rate affects all alike. */
int time_trials(contest *match, trial *const *entries, int count, int replays);

/* Checks, probes and times. */
int measure_trial(contest *match, trial *entry);

/* As "mfma_64x64 split_k=4". */
typedef struct candidate_name {
    char text[sizeof(candidate)];
} candidate_name;

candidate_name name_of(const candidate *who);

#endif
