// Each detector stops a kernel with its bug planted, and lets the sound twin run.
#include "rig.h"

#include <math.h>

static const struct {
    const char *kernel;
    const char *cause;
    const char *instruction;
    int thread; // the first to go wrong
} plants[] = {
    {"unknown_instruction", "unknown instruction", "`v_cubeid_f32", 0},
    {"unknown_modifier", "unknown operand or modifier mul:2", "`v_add_f32", 0},
    {"foreign_instruction", "not an instruction of gfx", "`.long 0x", 0},
    {"unallocated_register", "v200 is beyond the kernel's registers", "`v_mov_b32", 0},
    {"read_past_end", "read of 4 bytes at offset 512, outside an allocation of 512", "`global_load_", 127},
    {"write_before_start", "write of 4 bytes at offset -4, outside an allocation", "`global_store_", 0},
    {"scalar_read_past_end", "read of 4 bytes at offset 512, outside an allocation", "`s_load_", 0},
    {"dropped_carry", "outside an allocation", "`global_load_", 64},
    {"misaligned_scalar_read", "misaligned scalar load", "`s_load_", 0},
    {"misaligned_scalar_terms", "misaligned scalar load", "`s_load_", 0},
    {"past_lds", "at 512, outside the 512 bytes of LDS", "`ds_", 127},
    {"read_races_write", "LDS race", "`ds_", 64},
    {"write_races_read", "LDS race", "`ds_", 64},
    {"write_races_write", "is written by wave 0 and written here", "`ds_", -1},
    {"barrier_without_wait", "LDS race", "`ds_", 64},
    {"global_result_too_early", "used before the wait for its global load", "`v_mov_b32", 0},
    {"lds_result_too_early", "used before the wait for its LDS load", "`v_mov_b32", 0},
    {"scalar_result_too_early", "used before the wait for its scalar load", "`v_mov_b32", 0},
};

START_TEST(detector_finds_its_plant) {
    const int plant = _i % COUNT(plants);
    rig_use(amd_targets[_i / COUNT(plants)]);
    hipFunction_t kernel = rig_kernel("planted", plants[plant].kernel);
    probe_args args = {rig_buffer(NULL, 4 * PROBE_THREADS), rig_buffer(NULL, 4 * PROBE_THREADS), 1};
    ck_assert_msg(rig_launch(kernel, 1, args, NULL) == hipErrorLaunchFailure, "%s ran", plants[plant].kernel);

    const int thread = plants[plant].thread < 0 ? rig_wave_size() : plants[plant].thread;
    char place[64];
    snprintf(place, sizeof place, "wave %d, lane %d", thread / rig_wave_size(), thread % rig_wave_size());
    rig_expect_finding(plants[plant].cause);
    rig_expect_finding(plants[plant].kernel);
    rig_expect_finding(plants[plant].instruction);
    rig_expect_finding(place);

    args.choice = 0;
    ck_assert_hip(rig_launch(kernel, 1, args, NULL));
}

START_TEST(only_gfx1010_needs_wide_lds_accesses_aligned) {
    rig_use(amd_targets[_i]);
    hipFunction_t kernel = rig_kernel("planted", "misaligned_lds");
    ck_assert_hip(rig_launch(kernel, 1, (probe_args){.choice = 2}, NULL));
    const hipError_t result = rig_launch(kernel, 1, (probe_args){.choice = 1}, NULL);
    ck_assert_int_eq(result, rig_is("gfx1010") ? hipErrorLaunchFailure : hipSuccess);
    if (result != hipSuccess)
        rig_expect_finding("LDS access of 8 bytes that is not aligned to 8");
}

static float cube_of_three(const char *kernel) {
    float value = 3;
    probe_args args = {rig_buffer(NULL, 4 * PROBE_THREADS),
                       rig_buffer((float[PROBE_THREADS]){3}, 4 * PROBE_THREADS)};
    ck_assert_hip(rig_launch(rig_kernel("planted", kernel), 1, args, NULL));
    rig_download(&value, args.out, sizeof value);
    return value;
}

// The bug bites only where the compiler happens to share the register.
START_TEST(missing_early_clobber_shows) {
    int bitten = 0;
    for (int target = 0; target < amd_target_count; target++) {
        rig_use(amd_targets[target]);
        ck_assert_float_eq(cube_of_three("cube"), 27);
        bitten += cube_of_three("cube_without_early_clobber") == 81;
    }
    ck_assert_int_gt(bitten, 0);
}

START_TEST(everything_starts_as_garbage) {
    rig_use(amd_targets[_i]);
    float seen[4 * PROBE_THREADS] = {0};
    probe_args args = {rig_buffer(seen, sizeof seen), rig_buffer(NULL, sizeof seen)};
    ck_assert_hip(rig_launch(rig_kernel("planted", "uninitialised"), 1, args, NULL));
    rig_download(seen, args.out, sizeof seen);
    for (int i = 0; i < COUNT(seen); i++)
        ck_assert_msg(isnan(seen[i]), "value %d is %g", i, seen[i]);
}

START_TEST(freed_and_foreign_memory_is_refused) {
    ck_assert_hip(hipSetDevice(rig_use(amd_targets[0]) ? 0 : 1));
    uint32_t *foreign = rig_buffer(NULL, 4 * PROBE_THREADS);
    rig_use(amd_targets[0]);
    hipFunction_t kernel = rig_kernel("planted", "read_past_end");
    const probe_args args = {rig_buffer(NULL, 4 * PROBE_THREADS), foreign};
    ck_assert_int_eq(rig_launch(kernel, 1, args, NULL), hipErrorLaunchFailure);
    rig_expect_finding("memory that belongs to device");
    ck_assert_hip(hipFree(foreign));
    ck_assert_int_eq(rig_launch(kernel, 1, args, NULL), hipErrorLaunchFailure);
    rig_expect_finding("outside every allocation");
}

TCase *findings_case(void) {
    TCase *tests = tcase_create("findings");
    tcase_add_loop_test(tests, detector_finds_its_plant, 0, amd_target_count * COUNT(plants));
    tcase_add_loop_test(tests, only_gfx1010_needs_wide_lds_accesses_aligned, 0, amd_target_count);
    tcase_add_test(tests, missing_early_clobber_shows);
    tcase_add_loop_test(tests, everything_starts_as_garbage, 0, amd_target_count);
    tcase_add_test(tests, freed_and_foreign_memory_is_refused);
    return tests;
}
