/* Puts one case to every kernel that accepts it. */
#ifndef KD_CONFORMANCE_TRIAL_H
#define KD_CONFORMANCE_TRIAL_H

#include "rig.h"

typedef struct kd_trial_plan {
    const char *kernel; /* only this one, if set */
    /* Repeats each run, tries every parameter value instead of a drawn one, and lets the config choose
     * once. */
    bool thorough;
    bool selected_only; /* forces no kernel */
    /* After each run. `fault` is NULL for a right result; `kernel` is NULL if no kernel is to blame. */
    void (*report)(void *user, const char *kernel, double worst, const char *fault);
    void *user;
} kd_trial_plan;

/* Wrong results go to the plan's report. A status other than KD_OK means that the device failed. */
kd_status kd_try_case(const kd_rig *rig, kd_case *c, const kd_trial_plan *plan);

#endif
