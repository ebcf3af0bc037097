/* Finds the rules that can never win. */
#ifndef KD_CONFIG_REACH_H
#define KD_CONFIG_REACH_H

#include "report.h"
#include "rules.h"

void kd_warn_of_dead_rules(const kd_rules *rules, const kd_target *target, kd_report *report);

#endif
