/* Reads the problems that a command line names: typed, traced, or those of a model. */
#ifndef KD_CLI_GATHER_H
#define KD_CLI_GATHER_H

#include "problems/list.h"

/* Gathers the operands, --trace and --model. To find none is an error. */
int gather_problems(const session *on, const command_line *line, problem_list *list);

void print_problem_help(void);

#endif
