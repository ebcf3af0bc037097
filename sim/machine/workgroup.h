// Starts a workgroup as the kernel descriptor asks, and runs its waves from barrier to barrier.
#ifndef SIM_WORKGROUP_H
#define SIM_WORKGROUP_H

#include "machine/wave.h"

// Sets the run's register limits.
void sim_allocate_registers(sim_run *run);
// `index` counts through the grid, x first. A finding leaves through group->escape.
void sim_workgroup_run(sim_workgroup *group, uint64_t index);

#endif
