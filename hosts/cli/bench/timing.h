/* Times a comparison's kernels with the device's events. */
#ifndef KD_CLI_TIMING_H
#define KD_CLI_TIMING_H

#include "bench/comparison.h"

/* A rough time, from one or two plain calls. */
int probe_trial(comparison *compared, trial *entry);

enum { MAX_TIMED_TOGETHER = 6, MAX_REPLAYS = 9 };

/* The median of graph replays with cold caches, for trials that have been probed. They take turns, so that a
 * drifting clock rate affects all alike. */
int time_trials(comparison *compared, trial *const *entries, int count, int replays);

/* About how long time_trials would take. */
double seconds_to_time(trial *const *entries, int count, int replays);

/* Checks, probes and times. */
int measure_trial(comparison *compared, trial *entry);

#endif
