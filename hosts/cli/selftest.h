/* The selftest, for its own command and for `report`. */
#ifndef KD_CLI_SELFTEST_H
#define KD_CLI_SELFTEST_H

#include "cli.h"

/* Prints each failure, a line per kernel and a verdict. The status says whether it could be carried out. */
int print_selftest(const session *on, const command_line *line, bool *passed);

#endif
