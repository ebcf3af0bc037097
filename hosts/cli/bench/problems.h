/* The problems that bench and tune work on: typed, traced, or those of a model. */
#ifndef KD_CLI_PROBLEMS_H
#define KD_CLI_PROBLEMS_H

#include "notation.h"

enum { PROBLEM_BYTES = sizeof((kd_choice *)0)->problem };

typedef struct problem {
    char op[32];
    char full[PROBLEM_BYTES];  /* with every key */
    char brief[PROBLEM_BYTES]; /* without those that have their defaults */
    candidate forced;
    uint64_t calls; /* in the trace; 0 if it came from elsewhere */
} problem;

/* Each problem is in it once. Start from {0}, and free `items`. */
typedef struct problem_list {
    problem *items;
    int count;
} problem_list;

/* Gathers the operands, --trace and --model. To find none is an error. */
int gather_problems(const session *on, const command_line *line, problem_list *list);

/* `typed` may have lists, as in m=1,16, and then stands for each combination. */
int add_problems(const session *on, const char *typed, uint64_t calls, problem_list *list);

/* `gemm_keys` is added to each of the model's GEMMs. */
int add_model_problems(const session *on, const char *name, const char *tokens, const char *gemm_keys,
                       problem_list *list);

int widest_brief(const problem_list *list);

void print_problem_help(void);
void list_models(text *names);

#endif
