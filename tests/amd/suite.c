#include "amd/suite.h"

enum { SAMPLED_WORKGROUPS = 2, WORKSPACE_BYTES = 64 << 20 };

/* Counts do not depend on the data, so it stays the garbage that new memory holds. */
static kd_tensor matrix(kd_context *context, int32_t dtype, int64_t rows, int64_t cols, bool transposed) {
    void *data = kd_test_allocate(context, rows * cols * kd_dtype_bits(dtype) / 8);
    return (kd_tensor){data, dtype, 2, {rows, cols}, {transposed ? 1 : cols, transposed ? rows : 1}};
}

gemm_counts count_gemm(const char *arch, gemm_shape shape) {
    const kd_api *api = kd_test_api();
    kd_context *context = open_simulated(arch);
    int64_t scales = shape.blocked ? shape.k / 32 : 1;
    kd_tensor tensors[] = {matrix(context, KD_I8, shape.m, shape.k, shape.transposed),
                           matrix(context, shape.packed ? KD_I4 : KD_I8, shape.n, shape.k, shape.transposed),
                           matrix(context, KD_F32, shape.m, shape.n, false),
                           matrix(context, KD_F32, shape.m, scales, false),
                           matrix(context, shape.blocked ? KD_F16 : KD_F32, shape.n, scales, false),
                           matrix(context, KD_F32, 1, shape.n, false)};
    kd_gemm_i8_args args = {sizeof args, &tensors[0], &tensors[1],        &tensors[2],
                            &tensors[3], &tensors[4], .bias = &tensors[5]};
    gemm_counts counts = {.choice = {sizeof counts.choice}};
    kd_call call = {.size = sizeof call,
                    .workspace = kd_test_allocate(context, WORKSPACE_BYTES),
                    .workspace_bytes = WORKSPACE_BYTES,
                    .kernel = shape.kernel,
                    .choice = &counts.choice};

    const kdsim_api *sim = kdsim_get_api();
    sim->start_counting(SAMPLED_WORKGROUPS);
    sim->watch(0, args.b->data, shape.n * shape.k / (shape.packed ? 2 : 1));
    ck_assert_ok(api->gemm_i8(context, &args, &call));
    ck_assert_ok(api->stream_synchronize(context, NULL));
    sim->stop_counting();
    ck_assert(sim->launch_counts(0, &counts.gemm));
    sim->summed_counts(&counts.all);
    counts.weights = counts.all.watched[0];
    snprintf(counts.label, sizeof counts.label, "%s, %s, %s", arch, counts.choice.kernel,
             counts.choice.problem);

    for (int i = 0; i < COUNT(tensors); i++)
        ck_assert_ok(api->release(context, tensors[i].data));
    ck_assert_ok(api->release(context, call.workspace));
    api->context_destroy(context);
    return counts;
}

Suite *kd_suite(void) {
    if (!amd_target_count)
        kd_skip_suite("the build has no AMD target");
    Suite *suite = suite_create("amd");
    add_count_tests(suite);
    add_float_tests(suite);
    add_format_tests(suite);
    add_instruction_tests(suite);
    add_slice_tests(suite);
    return suite;
}
