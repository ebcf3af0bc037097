// Races in global memory, and missing wait states, are found where they are planted and nowhere else.
#include "rig.h"

enum { WORDS = 4 * PROBE_THREADS };

static const struct {
    const char *kernel;
    const char *cause;
    const char *instruction;
} races[] = {
    {"both_write", "byte 0 of an allocation of 2048 is written here and written by another workgroup",
     "`global_store_"},
    {"read_before_write", "byte 512 of an allocation of 2048 is written here and read by another workgroup",
     "`global_store_"},
    {"read_after_write", "byte 0 of an allocation of 2048 is read here and written by another workgroup",
     "`global_load_"},
    {"scalar_read_after_write", "is read here and written by another workgroup", "`s_load_"},
    {"write_races_atomic", "is updated here and written by another workgroup", "`global_atomic_"},
    {"waves_without_barrier", "by another wave, with no barrier between", "`global_"},
    {"split_k_without_release", "with no release and acquire between", "`global_load_"},
    {"split_k_released_by_one_wave", "with no release and acquire between", "`global_load_"},
    {"split_k_without_acquire", "with no release and acquire between", "`global_"},
};

static hipError_t run_race(const char *kernel, bool planted) {
    uint32_t *memory = rig_buffer((uint32_t[WORDS]){0}, sizeof(uint32_t[WORDS]));
    return rig_launch(rig_kernel("races", kernel), 2, (probe_args){memory, memory, planted}, NULL);
}

START_TEST(global_races_are_found) {
    rig_use(amd_targets[_i]);
    for (int i = 0; i < COUNT(races); i++) {
        ck_assert_msg(run_race(races[i].kernel, false) == hipSuccess, "the sound %s failed", races[i].kernel);
        ck_assert_msg(run_race(races[i].kernel, true) == hipErrorLaunchFailure, "%s ran", races[i].kernel);
        rig_expect_finding(races[i].cause);
        rig_expect_finding(races[i].instruction);
    }
}

// In the order of gpu/hazards.c, with the first target that has each. RDNA has the last alone.
static const struct {
    const char *rule;
    const char *since; // of the gfx9 targets, whose names sort by age
    int pairs;
} hazards[] = {
    {"a scalar result in an address", "gfx900", 1},
    {"a scalar result that selects a lane", "gfx900", 1},
    {"vcc before v_div_fmas", "gfx900", 1},
    {"a result read with DPP", "gfx900", 2},
    {"exec before DPP", "gfx900", 1},
    {"a wide store's data overwritten", "gfx900", 1},
    {"a result in a matrix operand", "gfx908", 1},
    {"exec before a matrix instruction", "gfx908", 1},
    {"a matrix result read", "gfx908", 1},
    {"a matrix result overwritten", "gfx908", 1},
    {"a matrix result in part of an accumulator", "gfx908", 1},
    {"a matrix accumulator overwritten", "gfx908", 1},
    {"a dot product's result read", "gfx90a", 1},
    {"a dot product's result overwritten", "gfx90a", 1},
    {"a scalar result in vector arithmetic", "gfx942", 1},
    {"exec before one lane's access", "gfx942", 1},
    {"a result read from one lane", "gfx942", 1},
    {"a result in part of a register", "gfx942", 1},
    {"a transcendental's result", "gfx942", 1},
    {"a result swapped between lanes", "gfx950", 1},
    {"a matrix result in a factor", "gfx908", 1},
};

START_TEST(missing_wait_states_are_found) {
    rig_use(amd_targets[_i]);
    char text[4096] = "";
    void *module = rig_read_module(amd_targets[_i], "hazards");
    const size_t found = kdsim_get_api()->unknown_instructions(module, text, sizeof text);
    free(module);
    size_t planted = 0;
    for (int i = 0; i < COUNT(hazards); i++) {
        const bool is_of_wmma = i == COUNT(hazards) - 1 && matrix_prefix_of(amd_targets[_i]);
        if (rig_is("gfx9") ? strcmp(amd_targets[_i], hazards[i].since) < 0 : !is_of_wmma)
            continue;
        ck_assert_msg(strstr(text, hazards[i].rule), "%s is not found on %s", hazards[i].rule,
                      amd_targets[_i]);
        planted += hazards[i].pairs;
    }
    ck_assert_msg(found == planted, "%zu were planted, and %zu found:\n%s", planted, found, text);
}

TCase *ordering_case(void) {
    TCase *tests = tcase_create("ordering");
    tcase_add_loop_test(tests, global_races_are_found, 0, amd_target_count);
    tcase_add_loop_test(tests, missing_wait_states_are_found, 0, amd_target_count);
    return tests;
}
