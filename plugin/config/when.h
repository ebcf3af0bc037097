/* A rule's `when`, read from YAML. */
#ifndef KD_CONFIG_WHEN_H
#define KD_CONFIG_WHEN_H

#include "document.h"
#include "rules.h"

/* Gives the rule its tests, and reports what is wrong with them. */
void kd_when_read(const kd_node *when, const kd_op *op, kd_rule *rule, kd_report *report);

#endif
