/* A rule's `when`: read from YAML, and put into words. */
#ifndef KD_SELECT_WHEN_H
#define KD_SELECT_WHEN_H

#include "document.h"
#include "rules.h"

/* Gives the rule its tests, and reports what is wrong with them. */
void kd_when_read(const kd_node *when, const kd_op *op, kd_rule *rule, kd_report *report);

/* Says why a problem fails a test, as "m=16 is above max 8". */
void kd_when_explain(kd_text *text, const kd_test *test, const kd_problem *problem);

#endif
