/* The problems that bench, tune and report work on. */
#ifndef KD_CLI_PROBLEM_LIST_H
#define KD_CLI_PROBLEM_LIST_H

#include "notation.h"

typedef struct problem {
    char *op;
    char *full;  /* with every key */
    char *brief; /* without those that have their defaults */
    candidate forced;
    uint64_t calls; /* in the trace; 0 if it came from elsewhere */
    bool of_model;  /* so it also stands for the calls that a server makes of the same weights */
} problem;

/* Each problem is in it once. Start from {0}, and end with free_problems. */
typedef struct problem_list {
    problem *items;
    int count;
    bool of_model;       /* for the problems that are added next */
    struct json_t *seen; /* a hash table from a problem and its forced kernel to its index */
} problem_list;

/* `typed` may have lists, as in m=1,16, and then stands for each combination. */
int add_problems(const session *on, const char *typed, uint64_t calls, problem_list *list);
void free_problems(problem_list *list);

int widest_brief(const problem_list *list);

#endif
