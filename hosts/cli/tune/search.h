/* Finds the fastest right kernel for each problem. */
#ifndef KD_CLI_SEARCH_H
#define KD_CLI_SEARCH_H

#include "bench/contest.h"

typedef struct verdict {
    const problem *task;
    /* Problems of one op and one family differ in their first key alone, m or rows, which is their size. */
    const char *family;
    int64_t size;

    trial *trials; /* the first is the incumbent; NULL if the problem was not timed */
    int count;
    /* The fastest, and those that cannot be told from it; or the incumbent alone, if it is kept. */
    const trial *winners[MAX_TIMED_TOGETHER];
    int winner_count;
    const trial *chosen; /* the winner that the new rules select */
} verdict;

typedef struct verdict_list {
    verdict *items; /* the smallest size first */
    int count;
} verdict_list;

/* `budget` is in seconds, and 0 for no limit. Call free_verdicts after a failure too. */
int search(const session *on, const problem_list *problems, double budget, verdict_list *verdicts);
void free_verdicts(verdict_list *verdicts);

bool same_family(const verdict *a, const verdict *b);

#endif
