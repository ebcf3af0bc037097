/* Two simulated cards, with the simulator as the host's own HIP runtime. */
#ifndef KD_TEST_GUEST_CARDS_H
#define KD_TEST_GUEST_CARDS_H

#include "config/support.h"
#include "support/simulator.h"

/* The card that most tests use. It is not the current one, which is 0. */
#define CARD "sim:gfx906"

/* As new_suite. The suite is skipped if the build has no kernels for CARD. */
static inline TCase *new_simulated_suite(const char *name, Suite **suite) {
    if (!kd_is_built("gfx906"))
        kd_skip_suite("this build has no kernels for gfx906");
    setenv("KERNDIAL_SIM_DEVICES", "gfx908,gfx906", 1);
    return new_suite(name, suite);
}

#endif
