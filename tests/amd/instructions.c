/* Each kernel runs on the path that it is named for, and each target has the paths that its cards have. */
#include "amd/suite.h"

static bool starts_with(const char *text, const char *prefix) {
    return prefix && strncmp(text, prefix, strlen(prefix)) == 0;
}

static void assert_path(const char *arch, const char *kernel, bool on_matrix_cores) {
    gemm_counts counts =
        count_gemm(arch, (gemm_shape){16, 128, 1024, .blocked = strstr(kernel, "_b32"), .kernel = kernel});
    const kdsim_work *work = &counts.gemm.total;
    ck_assert_msg((work->instructions[KDSIM_MATRIX] > 0) == on_matrix_cores, "%s", counts.label);
    ck_assert_msg((work->instructions[KDSIM_DOT] > 0) == (has_dot4(arch) && !on_matrix_cores), "%s",
                  counts.label);
    if (strchr(kernel, 'x')) { /* the tiled ones */
        ck_assert_msg(counts.gemm.main_loop.lds_bank_conflicts == 0, "%s has bank conflicts", counts.label);
        ck_assert_msg(counts.gemm.main_loop.math_under_load > 0 || !has_dot4(arch), "%s does not prefetch",
                      counts.label);
    }
}

START_TEST(kernels_use_the_path_that_they_are_named_for) {
    kd_context *context = open_simulated(amd_targets[_i]);
    kd_kernel_info kernel = {.size = sizeof kernel};
    int on_dot4 = 0, on_matrix_cores = 0;
    for (int i = 0; kd_test_api()->kernel_info(context, "gemm_i8", i, &kernel) == KD_OK; i++) {
        bool is_matrix = starts_with(kernel.name, matrix_prefix_of(amd_targets[_i]));
        assert_path(amd_targets[_i], kernel.name, is_matrix);
        on_matrix_cores += is_matrix;
        on_dot4 += starts_with(kernel.name, "dl_");
    }
    ck_assert_int_gt(on_dot4, 0);
    ck_assert_int_eq(on_matrix_cores > 0, matrix_prefix_of(amd_targets[_i]) != NULL);
    kd_test_api()->context_destroy(context);
}
END_TEST

void add_instruction_tests(Suite *suite) {
    TCase *tests = tcase_create("instructions");
    tcase_add_loop_test(tests, kernels_use_the_path_that_they_are_named_for, 0, amd_target_count);
    suite_add_tcase(suite, tests);
}
