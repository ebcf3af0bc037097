#include "amd/suite.h"

enum { SAMPLED_WORKGROUPS = 2, WORKSPACE_BYTES = 64 << 20 };

int64_t matrix_bytes(const kd_tensor *matrix) {
    return matrix->shape[0] * matrix->shape[1] * kd_dtype_bits(matrix->dtype) / 8;
}

kd_tensor new_matrix(kd_context *context, int32_t dtype, int64_t rows, int64_t cols) {
    kd_tensor matrix = {NULL, dtype, 2, {rows, cols}, {cols, 1}};
    if (cols)
        matrix.data = kd_test_allocate(context, matrix_bytes(&matrix));
    return matrix;
}

void start_counts(int sampled_workgroups, const kd_tensor *weights) {
    kdsim_get_api()->start_counting(sampled_workgroups);
    kdsim_get_api()->watch(0, weights->data, matrix_bytes(weights));
}

void finish_counts(kd_context *context, const char *arch, const kd_tensor *tensors, int count,
                   gemm_counts *counts) {
    const kd_api *api = kd_test_api();
    const kdsim_api *sim = kdsim_get_api();
    ck_assert_ok(api->stream_synchronize(context, NULL));
    sim->stop_counting();
    ck_assert(sim->launch_counts(0, &counts->gemm));
    sim->summed_counts(&counts->all);
    counts->weights = counts->all.watched[0];
    snprintf(counts->label, sizeof counts->label, "%s, %s, %s", arch, counts->choice.kernel,
             counts->choice.problem);

    for (int i = 0; i < count; i++)
        if (tensors[i].data)
            ck_assert_ok(api->release(context, tensors[i].data));
    api->context_destroy(context);
}

static kd_tensor matrix(kd_context *context, int32_t dtype, int64_t rows, int64_t cols, bool transposed) {
    void *data = new_matrix(context, dtype, rows, cols).data;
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
                           matrix(context, KD_F32, 1, shape.n, false),
                           new_matrix(context, KD_U8, 1, WORKSPACE_BYTES)};
    kd_gemm_i8_args args = {sizeof args, &tensors[0], &tensors[1],        &tensors[2],
                            &tensors[3], &tensors[4], .bias = &tensors[5]};
    gemm_counts counts = {.choice = {sizeof counts.choice}};
    kd_call call = {.size = sizeof call,
                    .workspace = tensors[6].data,
                    .workspace_bytes = WORKSPACE_BYTES,
                    .kernel = shape.kernel,
                    .choice = &counts.choice};

    start_counts(SAMPLED_WORKGROUPS, args.b);
    ck_assert_ok(api->gemm_i8(context, &args, &call));
    finish_counts(context, arch, tensors, COUNT(tensors), &counts);
    return counts;
}

gemm_counts count_quant(const char *arch, int32_t format, gemm_shape shape) {
    const kd_api *api = kd_test_api();
    kd_context *context = open_simulated(arch);
    kd_format_info info = {.size = sizeof info};
    ck_assert_ok(api->format_info(format, &info));
    const int64_t blocks = shape.k / info.block_length;
    kd_tensor tensors[] = {new_matrix(context, KD_I8, shape.m, shape.k),
                           new_matrix(context, KD_F32, shape.m, shape.k / 32),
                           new_matrix(context, KD_U8, shape.n, blocks * info.plane_bytes[KD_PLANE_CODES]),
                           new_matrix(context, KD_U8, shape.n, blocks * info.plane_bytes[KD_PLANE_EXTRA]),
                           new_matrix(context, KD_U8, shape.n, blocks * info.plane_bytes[KD_PLANE_SCALES]),
                           new_matrix(context, KD_F32, shape.m, shape.n),
                           new_matrix(context, KD_U8, 1, WORKSPACE_BYTES)};
    kd_gemm_quant_args args = {.size = sizeof args,
                               .a = &tensors[0],
                               .a_scale = &tensors[1],
                               .codes = &tensors[2],
                               .extra = tensors[3].data ? &tensors[3] : NULL,
                               .scales = &tensors[4],
                               .c = &tensors[5],
                               .format = format};
    gemm_counts counts = {.choice = {sizeof counts.choice}};
    kd_call call = {.size = sizeof call,
                    .workspace = tensors[6].data,
                    .workspace_bytes = WORKSPACE_BYTES,
                    .choice = &counts.choice};

    start_counts(1, args.codes);
    ck_assert_ok(api->gemm_quant(context, &args, &call));
    finish_counts(context, arch, tensors, COUNT(tensors), &counts);
    return counts;
}

Suite *kd_suite(void) {
    if (!amd_target_count)
        kd_skip_suite("the build has no AMD target");
    Suite *suite = suite_create("amd");
    add_attention_tests(suite);
    add_count_tests(suite);
    add_float_tests(suite);
    add_format_tests(suite);
    add_instruction_tests(suite);
    add_matrix_tests(suite);
    add_model_tests(suite);
    add_scale_tests(suite);
    add_slice_tests(suite);
    return suite;
}
