/* Takes the problems in turn, those that matter most first, while the budget lasts. */
#ifndef KD_CLI_SCHEDULE_H
#define KD_CLI_SCHEDULE_H

#include "tune/checkpoint.h"

/* `budget` is in seconds, or infinite. Call free_verdicts after a failure too. */
int tune_problems(const session *on, const problem_list *problems, double budget, checkpoint *saved,
                  verdict_list *verdicts);
void free_verdicts(verdict_list *verdicts);

#endif
