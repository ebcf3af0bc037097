/* What tuning finds for each problem. */
#ifndef KD_CLI_VERDICT_H
#define KD_CLI_VERDICT_H

#include "bench/timing.h"

#include <string.h>

typedef struct verdict {
    const problem *task;
    /* Problems of one op and one family differ in their first key alone, m or rows, which is their size. */
    const char *family;
    int64_t size;
    double cost; /* of all its traced calls, as nominal_cost counts it */

    trial *trials; /* the first is the incumbent; NULL if the problem was not timed */
    int count;
    /* The fastest, and those that cannot be told from it; or the incumbent alone, if it is kept. */
    const trial *winners[MAX_TIMED_TOGETHER];
    int winner_count;
    const trial *chosen; /* the winner that the new rules select */
} verdict;

typedef struct verdict_list {
    verdict *items;        /* by op, family and size */
    verdict **by_priority; /* the costliest first, and then the smallest */
    int count;
} verdict_list;

static inline bool same_family(const verdict *a, const verdict *b) {
    return !strcmp(a->task->op, b->task->op) && !strcmp(a->family, b->family);
}

static inline void keep_incumbent(verdict *result) {
    result->chosen = result->winners[0] = result->trials;
    result->winner_count = 1;
}

#endif
