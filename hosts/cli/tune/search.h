/* Finds the fastest right kernel for one problem. */
#ifndef KD_CLI_SEARCH_H
#define KD_CLI_SEARCH_H

#include "tune/verdict.h"

/* In seconds, on the clock of a deadline. */
double now(void);

/* `current` is one of `verdicts`, and stays untimed if the deadline allows no verdict. `*fits` is false if
 * its tensors could not be made. */
int search(const session *on, const verdict_list *verdicts, verdict *current, double deadline, bool *fits);

#endif
