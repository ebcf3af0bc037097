/* What the shipped configs cost on the projections of Llama 3 8B, in the simulator's counts. */
#include "amd/suite.h"

static const int64_t projections[][2] = {{4096, 4096}, {14336, 4096}, {4096, 14336}}; /* n, k */
static const int64_t prefill_m[] = {512, 4096}, decode_m[] = {1, 2, 8, 16};

enum {
    PROJECTIONS = COUNT(projections),
    PREFILLS = PROJECTIONS * COUNT(prefill_m),
    DECODES = PROJECTIONS * COUNT(decode_m)
};

static gemm_shape shape_at(const int64_t *m, int index) {
    const int64_t *projection = projections[index % PROJECTIONS];
    return (gemm_shape){m[index / PROJECTIONS], projection[0], projection[1]};
}

static double dot_share(const kdsim_work *work) {
    double dots = work->instructions[KDSIM_DOT];
    return dots / (dots + work->instructions[KDSIM_VALU]);
}

/* Only the last step of a workgroup has nothing left to load. */
static double share_under_load(const kdsim_work *work) {
    return (double)work->math_under_load / (work->instructions[KDSIM_DOT] + work->instructions[KDSIM_MATRIX]);
}

static void assert_fed_well(const gemm_counts *counts) {
    ck_assert_count(*counts, counts->all.total.lds_bank_conflicts, ==, 0);
    ck_assert_count(*counts, share_under_load(&counts->gemm.main_loop), >=, 0.9);
    ck_assert_count(*counts, counts->gemm.waves_per_simd, >=, 2);
}

START_TEST(gfx906_prefill_is_dot4_and_little_else) {
    gemm_shape shape = shape_at(prefill_m, _i);
    gemm_counts counts = count_gemm("gfx906", shape);
    const kdsim_work *work = &counts.all.total;
    double lane_dots = 64.0 * work->instructions[KDSIM_DOT];
    ck_assert_count(counts, 4 * lane_dots, ==, shape.m * shape.n * shape.k);
    ck_assert_count(counts, dot_share(work), >=, 0.88);
    ck_assert_count(counts, work->lds_bytes_read, <=, lane_dots);
    ck_assert_count(counts, counts.gemm.vgprs, <=, 128);
    assert_fed_well(&counts);
}
END_TEST

START_TEST(gfx906_prefill_with_block_scales_is_mostly_dot4) {
    gemm_shape shape = shape_at(prefill_m, _i / 2);
    shape.blocked = true;
    shape.packed = _i % 2;
    gemm_counts counts = count_gemm("gfx906", shape);
    ck_assert_count(counts, dot_share(&counts.gemm.main_loop), >=, 0.65);
    ck_assert_count(counts, counts.gemm.vgprs, <=, 128);
    assert_fed_well(&counts);
}
END_TEST

static void assert_streams_weights(gemm_shape shape) {
    gemm_counts counts = count_gemm("gfx906", shape);
    int64_t bytes = shape.n * shape.k / (shape.packed ? 2 : 1);
    ck_assert_count(counts, counts.weights.bytes_read, ==, bytes);
    ck_assert_count(counts, counts.weights.line_bytes_read, ==, bytes);
    for (int width = 0; width < KDSIM_WIDTH_16; width++)
        ck_assert_count(counts, counts.weights.loads[width], ==, 0);
    ck_assert_count(counts, counts.gemm.workgroups, >=, 60);
    ck_assert_count(counts, counts.gemm.waves, >=, 4 * 60);
    ck_assert_count(counts, counts.gemm.waves_per_simd, >=, 2);
    ck_assert_count(counts, counts.gemm.max_loads_in_flight, >=, 8);
}

START_TEST(gfx906_decode_reads_each_weight_once) {
    gemm_shape shape = shape_at(decode_m, _i);
    assert_streams_weights(shape);
    shape.blocked = true;
    assert_streams_weights(shape);
    shape.packed = true;
    if (shape.m <= 8)
        assert_streams_weights(shape);
}
END_TEST

START_TEST(prefill_is_bound_by_the_matrix_cores) {
    gemm_counts counts = count_gemm(amd_targets[_i / PREFILLS], shape_at(prefill_m, _i % PREFILLS));
    const kdsim_work *loop = &counts.gemm.main_loop;
    ck_assert_count(counts, loop->matrix_cycles, >, loop->valu_cycles);
    ck_assert_count(counts, loop->matrix_cycles, >, loop->lds_cycles);
    assert_fed_well(&counts);
}
END_TEST

START_TEST(generic_reads_transposes_by_whole_lines) {
    gemm_counts counts = count_gemm("gfx906", (gemm_shape){512, 4096, 4096, .transposed = true});
    ck_assert_str_eq(counts.choice.kernel, "generic");
    ck_assert_count(counts, counts.weights.line_bytes_read, ==, counts.weights.bytes_read);
    ck_assert_count(counts, dot_share(&counts.gemm.total), >=, 0.5);
}
END_TEST

void add_count_tests(Suite *suite) {
    TCase *tests = tcase_create("counts");
    if (kd_is_built("gfx906")) {
        tcase_add_loop_test(tests, gfx906_prefill_is_dot4_and_little_else, 0, PREFILLS);
        tcase_add_loop_test(tests, gfx906_prefill_with_block_scales_is_mostly_dot4, 0, 2 * PREFILLS);
        tcase_add_loop_test(tests, gfx906_decode_reads_each_weight_once, 0, DECODES);
        tcase_add_test(tests, generic_reads_transposes_by_whole_lines);
    }
    for (int i = 0; i < amd_target_count; i++)
        if (matrix_prefix_of(amd_targets[i]))
            tcase_add_loop_test(tests, prefill_is_bound_by_the_matrix_cores, i * PREFILLS,
                                (i + 1) * PREFILLS);
    suite_add_tcase(suite, tests);
}
