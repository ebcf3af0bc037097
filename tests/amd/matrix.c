/* What bounds prefill on the matrix cores under the shipped configs, in the simulator's counts. */
#include "amd/suite.h"

/* How a format is unpacked and scaled. */
enum scaling { BLOCKS, MINIMUMS, LOOKUP, HALVES, SCALINGS };

typedef struct family {
    const char *prefix;
    double row_cycles, block_cycles; /* of a compute unit, for 16 x 16 x 32 with either kind of scale */
    double minimum_cycles;           /* more, where the matrix cores add those too */
    /* The most cycles of the vector ALU and of LDS to one of the matrix cores. docs/amd.md explains those
     * above 1. */
    double gemm_i8, gemm_quant[SCALINGS];
} family;

static const family families[] = {{"gfx908", 16, 16, 2, 1, {1, 1, 1, 1.75}},
                                  {"gfx90a", 16, 16, 0, 1, {1, 1, 1, 1}},
                                  {"gfx942", 4, 4, 2, 1.35, {1.22, 1, 1.42, 1.28}},
                                  {"gfx950", 2, 4, 2, 1.35, {1.22, 1, 1.42, 1.28}},
                                  {"gfx11", 32, 32, 0, 1, {1, 1, 1, 1}},
                                  {"gfx12", 8, 8, 2, 1, {1, 1, 1.09, 1.82}}};

static const struct {
    int32_t format;
    enum scaling scaling;
} formats[] = {{KD_Q8_0, BLOCKS},   {KD_Q4_0, BLOCKS},  {KD_Q4_K, MINIMUMS}, {KD_Q5_K, MINIMUMS},
               {KD_IQ4_XS, LOOKUP}, {KD_MXFP4, LOOKUP}, {KD_Q6_K, HALVES}};

/* Llama 3 8B's. At 512 x 4096 x 4096, CDNA3 has too many units for its largest tile. */
static const gemm_shape prefills[] = {{512, 14336, 4096}, {512, 4096, 14336}, {4096, 4096, 4096}};

static const family *family_of(const char *target) {
    for (int i = 0; i < COUNT(families); i++)
        if (strncmp(target, families[i].prefix, strlen(families[i].prefix)) == 0)
            return &families[i];
    ck_abort_msg("%s has no bounds", target);
}

/* The matrix cycles are exact, so that needless MMAs cannot meet the bound. */
static void assert_loop(const gemm_counts *counts, gemm_shape shape, double cycles, double bound) {
    const kdsim_work *loop = &counts->gemm.main_loop;
    const double products = (double)shape.m * shape.n * shape.k / (16 * 16 * 32);
    ck_assert_count(*counts, loop->matrix_cycles, ==, products * cycles);
    ck_assert_count(*counts, loop->valu_cycles, <, bound * loop->matrix_cycles);
    ck_assert_count(*counts, loop->lds_cycles, <, bound * loop->matrix_cycles);
    ck_assert_count(*counts, counts->gemm.waves_per_simd, >=, 2);
}

START_TEST(row_scales_take_the_quickest_instruction) {
    const gemm_counts counts = count_gemm(amd_targets[_i], prefills[0]);
    assert_loop(&counts, prefills[0], family_of(amd_targets[_i])->row_cycles, 1);
}
END_TEST

START_TEST(block_scales_keep_up_with_the_matrix_cores) {
    const family *of = family_of(amd_targets[_i]);
    for (int i = 0; i < COUNT(prefills); i++) {
        gemm_shape shape = prefills[i];
        shape.blocked = true;
        shape.packed = i % 2;
        const gemm_counts counts = count_gemm(amd_targets[_i], shape);
        assert_loop(&counts, shape, of->block_cycles, of->gemm_i8);
        ck_assert_count(counts, counts.all.total.lds_bank_conflicts, ==, 0);
    }
}
END_TEST

START_TEST(block_formats_keep_up_with_the_matrix_cores) {
    const family *of = family_of(amd_targets[_i]);
    for (int i = 0; i < COUNT(formats); i++) {
        const gemm_shape shape = prefills[i % COUNT(prefills)];
        const enum scaling scaling = formats[i].scaling;
        double cycles = of->block_cycles + (scaling == MINIMUMS ? of->minimum_cycles : 0);
        if (scaling == HALVES && of->block_cycles == 4) /* CDNA3 has no instruction over 16 bytes */
            cycles *= 2;
        const gemm_counts counts = count_quant(amd_targets[_i], formats[i].format, shape);
        assert_loop(&counts, shape, cycles, of->gemm_quant[scaling]);
    }
}
END_TEST

void add_matrix_tests(Suite *suite) {
    TCase *tests = tcase_create("matrix");
    for (int i = 0; i < amd_target_count; i++) {
        if (!matrix_prefix_of(amd_targets[i]))
            continue;
        tcase_add_loop_test(tests, row_scales_take_the_quickest_instruction, i, i + 1);
        tcase_add_loop_test(tests, block_scales_keep_up_with_the_matrix_cores, i, i + 1);
        tcase_add_loop_test(tests, block_formats_keep_up_with_the_matrix_cores, i, i + 1);
    }
    suite_add_tcase(suite, tests);
}
