/* Prints what bench finds, as a table or as JSON lines. */
#ifndef KD_CLI_TABLE_H
#define KD_CLI_TABLE_H

#include "bench/comparison.h"
#include "json.h"

typedef struct table {
    bool json;
    int problem_width;
} table;

void print_table_heading(const table *to);

/* `chosen` marks the kernel that the rules pick, among others. */
int print_timed_trial(const table *to, const comparison *compared, const trial *entry, bool chosen);

/* The keys that every JSON line has. */
json_t *json_of_trial(const comparison *compared, const trial *entry, bool was_checked);

#endif
