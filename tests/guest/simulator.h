/* The simulator as a host's own HIP runtime. */
#ifndef KD_TEST_GUEST_SIMULATOR_H
#define KD_TEST_GUEST_SIMULATOR_H

#include "config/support.h"

#include <hip/hip_runtime_api.h>
#include <kdsim.h>

/* The card that most tests use. It is not the current one, which is 0. */
#define CARD "sim:gfx906"

void *simulator_symbol(const char *name);
#define HIP(function) ((__typeof__(&(function)))simulator_symbol(#function))

const kdsim_api *simulator(void);
void expect_no_live_objects(void);

/* As new_suite, with the simulator open. The suite is skipped if the build has no kernels for CARD. */
TCase *new_simulated_suite(const char *name, Suite **suite);

#endif
