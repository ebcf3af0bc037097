/* What a problem will cost, before it is run. */
#ifndef KD_CLI_ESTIMATE_H
#define KD_CLI_ESTIMATE_H

#include "bench/timing.h"

/* The cost of one call from its sizes alone, in bytes of memory traffic. It is good for ranking, and no more.
 */
double nominal_cost(const char *full);

/* About how long load_workload will take. */
double seconds_to_load(const comparison *compared);

/* Gives each trial of a large problem a rough time, scaled up from a call on a small one, since a call cannot
 * be stopped once it runs. The trials of a small problem keep a time of 0. */
int estimate_trials(comparison *compared);

#endif
