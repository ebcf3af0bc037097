// Counts of kernels whose work can be told from their source.
#include "rig.h"

enum { WORKGROUPS = 12, TURNS = 9, STREAM_BYTES = WORKGROUPS * TURNS * PROBE_THREADS * 16 };

static kdsim_counts count_launch(const char *module, const char *kernel, probe_args args) {
    const kdsim_api *sim = kdsim_get_api();
    sim->start_counting(0);
    ck_assert_hip(rig_launch(rig_kernel(module, kernel), 1, args, NULL));
    kdsim_counts counts;
    ck_assert(sim->launch_counts(0, &counts));
    return counts;
}

static void check_stream_counts(const char *target, uint32_t sample) {
    const kdsim_api *sim = kdsim_get_api();
    const probe_args args = {rig_buffer(NULL, 4 * WORKGROUPS * PROBE_THREADS), rig_buffer(NULL, STREAM_BYTES),
                             TURNS};
    sim->start_counting(sample);
    sim->watch(3, args.in, STREAM_BYTES / 2);
    ck_assert_hip(rig_launch(rig_kernel("probes", "stream"), WORKGROUPS, args, NULL));
    kdsim_counts counts;
    ck_assert(sim->launch_counts(0, &counts));

    const uint64_t waves = WORKGROUPS * PROBE_THREADS / rig_wave_size(), loop_turns = waves * (TURNS - 1);
    const uint64_t first_dots = has_dot4(target) ? waves : 0, loop_dots = 4 * first_dots * (TURNS - 1);
    ck_assert_str_eq(counts.kernel, "stream");
    ck_assert_uint_eq(counts.workgroups, WORKGROUPS);
    ck_assert_uint_eq(counts.workgroups_run, sample ? sample : WORKGROUPS);
    ck_assert_uint_eq(counts.waves, waves);
    ck_assert_uint_eq(counts.total.instructions[KDSIM_DOT], first_dots + loop_dots);
    ck_assert_uint_eq(counts.main_loop.instructions[KDSIM_DOT], loop_dots);
    ck_assert_uint_eq(counts.main_loop.math_under_load, loop_dots);
    ck_assert_uint_eq(counts.total.math_under_load, loop_dots);
    ck_assert_uint_eq(counts.main_loop.global.loads[KDSIM_WIDTH_16], loop_turns);
    ck_assert_uint_eq(counts.main_loop.instructions[KDSIM_GLOBAL_STORE], 0);
    ck_assert_uint_eq(counts.total.global.bytes_read, STREAM_BYTES);
    ck_assert_uint_eq(counts.total.global.line_bytes_read, STREAM_BYTES);
    ck_assert_uint_eq(counts.total.global.bytes_written, 4 * WORKGROUPS * PROBE_THREADS);
    ck_assert_uint_eq(counts.watched[3].bytes_read, STREAM_BYTES / 2);
    ck_assert_uint_eq(counts.watched[0].bytes_read, 0);
    ck_assert_uint_eq(counts.max_loads_in_flight, 1);
    ck_assert(counts.vgprs >= 8 && counts.vgprs <= 24 && counts.waves_per_simd >= 8);
}

START_TEST(a_streaming_loop_is_counted) {
    rig_use(amd_targets[_i]);
    check_stream_counts(amd_targets[_i], 0);
    check_stream_counts(amd_targets[_i], 2);
}

START_TEST(strides_waste_cache_lines) {
    rig_use(amd_targets[_i]);
    probe_args args = {rig_buffer(NULL, 4 * PROBE_THREADS), rig_buffer(NULL, 16 * PROBE_THREADS), 4};
    kdsim_counts counts = count_launch("probes", "strided_global", args);
    ck_assert_uint_eq(counts.total.global.bytes_read, 4 * PROBE_THREADS);
    ck_assert_uint_eq(counts.total.global.line_bytes_read, 16 * PROBE_THREADS);
    ck_assert_uint_eq(counts.main_loop.instructions[KDSIM_VALU], 0);
    args.choice = 0;
    counts = count_launch("probes", "strided_global", args);
    ck_assert_uint_eq(counts.total.global.bytes_read, 4 * counts.waves);
}

START_TEST(strides_conflict_in_lds_banks) {
    static const struct {
        const char *kernel;
        uint32_t bytes, stride, ways;
    } patterns[] = {
        {"strided_lds_4", 4, 0, 1},   {"strided_lds_4", 4, 1, 1},   {"strided_lds_4", 4, 2, 2},
        {"strided_lds_4", 4, 32, 32}, {"strided_lds_4", 4, 33, 1},  {"strided_lds_16", 16, 1, 1},
        {"strided_lds_16", 16, 8, 8}, {"strided_lds_16", 16, 9, 1},
    };
    rig_use(amd_targets[_i]);
    for (int i = 0; i < COUNT(patterns); i++) {
        const probe_args args = {rig_buffer(NULL, 4 * PROBE_THREADS), NULL, patterns[i].stride};
        const kdsim_counts counts = count_launch("probes", patterns[i].kernel, args);
        const uint64_t bytes = patterns[i].bytes * PROBE_THREADS, phases = bytes / 128;
        ck_assert_uint_eq(counts.total.lds_bytes_read, bytes);
        ck_assert_uint_eq(counts.total.lds_cycles, phases * patterns[i].ways);
        ck_assert_uint_eq(counts.total.lds_bank_conflicts, phases * (patterns[i].ways - 1));
        ck_assert_uint_eq(counts.lds_bytes, 32768);
        ck_assert_uint_le(counts.waves_per_simd, 4);
    }
}

// Operations per cycle of a compute unit are AMD's figures. gfx942 and gfx950 pad K to 32.
START_TEST(matrix_cycles_follow_the_rates) {
    static const struct {
        const char *family; // how its targets' names open
        uint64_t operations, per_cycle;
    } rates[] = {{"gfx90", 8192, 1024}, {"gfx9", 16384, 4096}, {"gfx11", 8192, 512}, {"gfx12", 8192, 2048}};
    int rate = 0;
    while (strncmp(rates[rate].family, amd_targets[_i], strlen(rates[rate].family)) != 0)
        ck_assert_int_lt(++rate, COUNT(rates));
    rig_use(amd_targets[_i]);
    const kdsim_counts counts =
        count_launch("matrix", "multiply_tile", (probe_args){rig_buffer(NULL, 1024), rig_buffer(NULL, 512)});
    ck_assert_uint_eq(counts.total.instructions[KDSIM_MATRIX], counts.waves);
    ck_assert_uint_eq(counts.total.matrix_cycles,
                      counts.waves * rates[rate].operations / rates[rate].per_cycle);
}

START_TEST(launches_are_summed_until_counting_stops) {
    const kdsim_api *sim = kdsim_get_api();
    rig_use(amd_targets[0]);
    const probe_args args = {rig_buffer(NULL, 4 * PROBE_THREADS), rig_buffer(NULL, STREAM_BYTES), TURNS};
    count_launch("probes", "strided_global", args);
    ck_assert_hip(rig_launch(rig_kernel("probes", "stream"), 1, args, NULL));
    sim->stop_counting();
    ck_assert_hip(rig_launch(rig_kernel("probes", "stream"), 1, args, NULL));
    kdsim_counts sum;
    ck_assert(!sim->launch_counts(2, &sum));
    sim->summed_counts(&sum);
    ck_assert_uint_eq(sum.launches, 2);
    ck_assert_str_eq(sum.kernel, "stream");
    ck_assert_uint_eq(sum.total.global.bytes_read, (4 + 16 * TURNS) * PROBE_THREADS);
}

TCase *counts_case(void) {
    TCase *tests = tcase_create("counts");
    tcase_add_loop_test(tests, a_streaming_loop_is_counted, 0, amd_target_count);
    tcase_add_loop_test(tests, strides_waste_cache_lines, 0, amd_target_count);
    tcase_add_loop_test(tests, strides_conflict_in_lds_banks, 0, amd_target_count);
    rig_add_matrix_test(tests, matrix_cycles_follow_the_rates);
    tcase_add_test(tests, launches_are_summed_until_counting_stops);
    return tests;
}
