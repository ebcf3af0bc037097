#include "simulator.h"

static void *library;

void *simulator_symbol(const char *name) {
    return dlsym(library, name);
}

const kdsim_api *simulator(void) {
    return HIP(kdsim_get_api)();
}

void expect_no_live_objects(void) {
    kdsim_live live;
    simulator()->live_objects(&live);
    ck_assert_mem_eq(&live, &(kdsim_live){0}, sizeof live);
}

TCase *new_simulated_suite(const char *name, Suite **suite) {
#ifndef KD_BUILT_gfx906
    kd_skip_suite("this build has no kernels for gfx906");
#endif
    setenv("KERNDIAL_SIM_DEVICES", "gfx908,gfx906", 1);
    library = dlopen(KD_BUILD_DIR "/libkerndial-sim.so", RTLD_NOW);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        exit(EXIT_FAILURE);
    }
    return new_suite(name, suite);
}
