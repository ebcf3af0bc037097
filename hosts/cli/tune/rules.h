/* Turns verdicts into few rules. */
#ifndef KD_CLI_RULES_H
#define KD_CLI_RULES_H

#include "tune/verdict.h"

typedef struct rule {
    const char *op;
    candidate use;
    int key_count;
    char **tests; /* by the op's keys: values between spaces, or "" for any. The first is a least and a most
                     size. */
    double least_gain, most_gain; /* over the incumbents; 0 if one of them was wrong */
} rule;

/* Op by op. No two match the same problem. */
typedef struct rule_list {
    rule *items;
    int count;
} rule_list;

/* Also settles which kernel each verdict gets. */
rule_list make_rules(const session *on, verdict_list *verdicts);
void free_rules(rule_list *rules);

/* As "{m: {min: 1, max: 8}, n: [4096, 14336], dtype: i8}", with `quote` around each word. */
void write_when(const rule *tuned, const char *quote, text *to);
void write_params(const rule *tuned, const char *quote, text *to);
void write_gain(const rule *tuned, text *to);

#endif
