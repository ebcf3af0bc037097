/* Finds the rules that can never win. */
#ifndef KD_SELECT_REACH_H
#define KD_SELECT_REACH_H

#include "rules.h"

void kd_warn_of_dead_rules(const kd_rules *rules, const kd_target *target, kd_report *report);

#endif
