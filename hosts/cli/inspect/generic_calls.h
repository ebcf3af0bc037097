/* Sums up, by op, the problems and calls that fall to the kernel `generic`. */
#ifndef KD_CLI_GENERIC_CALLS_H
#define KD_CLI_GENERIC_CALLS_H

#include "problems/list.h"

/* The most calls come first. */
int print_generic_calls(const session *on, const problem_list *problems, bool json);

#endif
