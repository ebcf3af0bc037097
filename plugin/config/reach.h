/* Finds the rules that can never win, and those that name calls which their kernel declines. */
#ifndef KD_CONFIG_REACH_H
#define KD_CONFIG_REACH_H

#include "report.h"
#include "rules.h"

void kd_warn_of_reach(const kd_rules *rules, const kd_target *target, bool of_wide_rules, kd_report *report);

#endif
