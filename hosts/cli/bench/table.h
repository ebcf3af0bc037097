/* Prints what bench finds, as a table or as JSON lines. */
#ifndef KD_CLI_TABLE_H
#define KD_CLI_TABLE_H

#include "bench/contest.h"

#include <stdio.h>

typedef struct table {
    bool json;
    int problem_width;
} table;

void print_table_heading(const table *to);

/* `chosen` marks the kernel that the rules pick, among others. */
void print_timed_trial(const table *to, const contest *match, const trial *entry, bool chosen);

/* The opening of a JSON line, up to and including "correct". */
void print_json_trial(const contest *match, const trial *entry, bool was_checked);

/* Runs a trial on a simulated device, and prints counts in place of a time. Each launch runs `sample` of its
 * workgroups: 0 is all of them, and a negative number leaves it to the problem's size. */
int count_trial(const table *to, contest *match, trial *entry, int64_t sample);

#endif
