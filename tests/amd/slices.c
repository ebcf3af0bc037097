/* Calls that the host cuts into several launches or splits, because one would be too large or too long. */
#include "amd/suite.h"

enum { K = 256, FAR_ROWS = 5 };

typedef struct forced {
    const char *kernel, *params;
} forced;

static const forced kernels[] = {{"generic"}, {"dl_gemv"}, {"dl_32x64", "split_k=2"}};

static void *upload(kd_context *context, const void *values, int64_t bytes) {
    void *memory = kd_test_allocate(context, bytes);
    ck_assert_ok(kd_test_api()->copy(context, memory, values, bytes, NULL));
    return memory;
}

static void run(kd_context *context, forced kernel, const kd_gemm_i8_args *args, void *result,
                int64_t bytes) {
    kd_call call = {.size = sizeof call,
                    .workspace = kd_test_allocate(context, 1 << 20),
                    .workspace_bytes = 1 << 20,
                    .kernel = kernel.kernel,
                    .params = kernel.params};
    ck_assert_ok(kd_test_api()->gemm_i8(context, args, &call));
    ck_assert_ok(kd_test_api()->copy(context, result, args->c->data, bytes, NULL));
    ck_assert_ok(kd_test_api()->stream_synchronize(context, NULL));
    ck_assert_ok(kd_test_api()->release(context, call.workspace));
}

static void release_all(kd_context *context, const kd_tensor *tensors, int count) {
    for (int i = 0; i < count; i++)
        ck_assert_ok(kd_test_api()->release(context, tensors[i].data));
    kd_test_api()->context_destroy(context);
}

/* Row i holds `first + i` throughout. */
static kd_tensor spaced_rows(kd_context *context, int64_t rows, int64_t stride, int first) {
    char *data = kd_test_allocate(context, (rows - 1) * stride + K);
    for (int i = 0; i < rows; i++)
        ck_assert_ok(kd_test_api()->fill(context, data + i * stride, first + i, K, NULL));
    return (kd_tensor){data, KD_I8, 2, {rows, K}, {stride, 1}};
}

START_TEST(rows_that_span_over_32_bits_keep_their_terms) {
    kd_context *context = open_simulated("gfx906");
    const int64_t stride = (INT64_C(1) << 30) + 16, shape[] = {FAR_ROWS, FAR_ROWS};
    static const float terms[FAR_ROWS] = {1, 2, 4, 8, 16};
    float c[FAR_ROWS][FAR_ROWS];
    kd_tensor tensors[] = {spaced_rows(context, FAR_ROWS, stride, 1),
                           spaced_rows(context, FAR_ROWS, stride, 7),
                           kd_dense(kd_test_allocate(context, sizeof c), KD_F32, 2, shape),
                           kd_dense(upload(context, terms, sizeof terms), KD_F32, 1, shape)};
    kd_gemm_i8_args args = {sizeof args, &tensors[0], &tensors[1],        &tensors[2],
                            &tensors[3], &tensors[3], .bias = &tensors[3]};
    run(context, kernels[_i], &args, c, sizeof c);
    for (int m = 0; m < FAR_ROWS; m++)
        for (int n = 0; n < FAR_ROWS; n++)
            ck_assert_float_eq(c[m][n], K * (1 + m) * (7 + n) * terms[m] * terms[n] + terms[n]);
    release_all(context, tensors, COUNT(tensors));
}
END_TEST

/* The strides are such that no dimension merges with another, or into m. */
START_TEST(four_batch_dimensions_all_run) {
    kd_context *context = open_simulated("gfx906");
    int32_t c[2][2][2][2];
    kd_tensor tensors[] = {
        {spaced_rows(context, 4, K, 1).data, KD_I8, 6, {2, 2, 2, 2, 1, K}, {2 * K, 0, K, 0, 0, 1}},
        {spaced_rows(context, 8, K, 7).data, KD_I8, 6, {2, 2, 2, 2, 1, K}, {K, 3 * K, 2 * K, K, 0, 1}},
        kd_dense(kd_test_allocate(context, sizeof c), KD_I32, 6, (int64_t[]){2, 2, 2, 2, 1, 1})};
    kd_gemm_i8_args args = {sizeof args, &tensors[0], &tensors[1], &tensors[2]};
    run(context, kernels[_i], &args, c, sizeof c);
    for (int at = 0; at < 16; at++) {
        int w = at >> 3, x = at >> 2 & 1, y = at >> 1 & 1, z = at & 1;
        ck_assert_int_eq(c[w][x][y][z], K * (1 + 2 * w + y) * (7 + w + 3 * x + 2 * y + z));
    }
    release_all(context, tensors, COUNT(tensors));
}
END_TEST

START_TEST(a_batch_longer_than_a_grid_all_runs) {
    enum { BATCH = 65537 };
    kd_context *context = open_simulated("gfx906");
    static int8_t codes[BATCH];
    static int32_t c[BATCH];
    for (int i = 0; i < BATCH; i++)
        codes[i] = i % 101;
    const int64_t shape[] = {BATCH, 1, 1};
    kd_tensor tensors[] = {kd_dense(upload(context, codes, sizeof codes), KD_I8, 3, shape),
                           kd_dense(kd_test_allocate(context, sizeof c), KD_I32, 3, shape)};
    kd_gemm_i8_args args = {sizeof args, &tensors[0], &tensors[0], &tensors[1]};
    run(context, (forced){"dl_gemv"}, &args, c, sizeof c);
    int wrong = 0;
    for (int i = 0; i < BATCH; i++)
        wrong += c[i] != codes[i] * codes[i];
    ck_assert_int_eq(wrong, 0);
    release_all(context, tensors, COUNT(tensors));
}
END_TEST

/* As in the last projection of Llama 3 70B. */
START_TEST(a_long_blocked_k_takes_a_large_m_in_bands) {
    enum { LONG_K = 28672 };
    gemm_counts counts = count_gemm("gfx906", (gemm_shape){2048, 8192, LONG_K, .blocked = true});
    ck_assert_str_eq(counts.choice.kernel, "dl_128x64_b32");
    ck_assert_uint_eq(counts.choice.workspace_bytes, 32 << 20);
    ck_assert_uint_eq(counts.all.launches, 4 * 2);
    ck_assert_uint_eq(counts.all.total.instructions[KDSIM_DOT], UINT64_C(2048) * 8192 * LONG_K / 4 / 64);
}
END_TEST

/* Equal blocks all round the same way. These are the longest K of their split_k in the shipped rules. */
START_TEST(equal_blocks_keep_the_error_bound) {
    static const int64_t lengths[] = {20480, 40960, 131040};
    enum { M = 17, N = 64 };
    int64_t k = lengths[_i];
    kd_context *context = open_simulated("gfx906");
    float scales[N], c[M][N];
    for (int n = 0; n < N; n++)
        scales[n] = 1 + n * 0.0123457f;
    void *ones = kd_test_allocate(context, k);
    ck_assert_ok(kd_test_api()->fill(context, ones, 1, k, NULL));
    kd_tensor tensors[] = {{ones, KD_I8, 2, {M, k}, {0, 1}},
                           kd_dense(kd_test_allocate(context, sizeof c), KD_F32, 2, (int64_t[]){M, N}),
                           {upload(context, scales, sizeof scales), KD_F32, 2, {N, k / 32}, {1, 0}}};
    kd_tensor b = {ones, KD_I8, 2, {N, k}, {0, 1}};
    kd_gemm_i8_args args = {sizeof args, &tensors[0], &b, &tensors[1], .b_scale = &tensors[2]};
    run(context,
        (forced){"dl_32x64_b32", _i == 0   ? "split_k=1"
                                 : _i == 1 ? "split_k=2"
                                           : "split_k=8"},
        &args, c, sizeof c);
    for (int n = 0; n < N; n++)
        ck_assert_double_eq_tol(c[M - 1][n] / ((double)k * scales[n]), 1, 1e-5);
    release_all(context, tensors, COUNT(tensors));
}
END_TEST

void add_slice_tests(Suite *suite) {
    if (!kd_is_built("gfx906"))
        return;
    TCase *tests = tcase_create("slices");
    tcase_add_loop_test(tests, rows_that_span_over_32_bits_keep_their_terms, 0, COUNT(kernels));
    tcase_add_loop_test(tests, four_batch_dimensions_all_run, 0, COUNT(kernels));
    tcase_add_test(tests, a_batch_longer_than_a_grid_all_runs);
    tcase_add_test(tests, a_long_blocked_k_takes_a_large_m_in_bands);
    tcase_add_loop_test(tests, equal_blocks_keep_the_error_bound, 0, 3);
    suite_add_tcase(suite, tests);
}
