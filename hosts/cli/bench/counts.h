/* What bench reports for a simulated device: counts, and never a time. docs/simulator.md defines them. */
#ifndef KD_CLI_COUNTS_H
#define KD_CLI_COUNTS_H

#include "bench/table.h"

/* Runs a trial and prints its counts. Each launch runs `sample` of its workgroups: 0 is all of them, and a
 * negative number leaves it to the problem's size. */
int count_trial(const table *to, comparison *compared, trial *entry, int64_t sample);

#endif
