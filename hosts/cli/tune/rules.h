/* Turns verdicts into few rules. */
#ifndef KD_CLI_RULES_H
#define KD_CLI_RULES_H

#include "tune/search.h"

enum { MAX_KEYS = 24 };

typedef struct rule {
    const char *op;
    candidate use;
    char *tests[MAX_KEYS]; /* by the op's keys, as the notation orders them; NULL for a key left free */
    char keys[MAX_KEYS][32];
    double least_gain, most_gain; /* over the incumbents; 0 if one of them was wrong */
} rule;

/* No two match the same problem. */
typedef struct rule_list {
    rule *items;
    int count;
} rule_list;

/* Also settles which of its winners each verdict gets. */
rule_list make_rules(const session *on, verdict_list *verdicts);
void free_rules(rule_list *rules);

/* As "{m: {min: 1, max: 8}, n: [4096, 14336], k: 4096}". */
void write_when(const rule *tuned, text *to);

#endif
