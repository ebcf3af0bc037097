/* Carries the selectors through the two things that a process does without asking: fork and exit. */
#ifndef KD_SELECT_PROCESS_H
#define KD_SELECT_PROCESS_H

#include "state.h"

void kd_process_add(struct kd_selector *selector);
void kd_process_remove(struct kd_selector *selector);

#endif
