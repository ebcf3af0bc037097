/* The tiles on the matrix cores, at the block scales that their shortcuts could get wrong. */
#include "amd/suite.h"

#include <math.h>

enum { M = 70, N = 2, CODE = 3 };

/* a is all CODE. Row 0 of b is all 1, and row 1 all -1. Each row has one scale for all its blocks. */
static void multiply(kd_context *context, const char *kernel, int64_t k, const float a_scales[M],
                     float b_scale, float c[M][N]) {
    const kd_api *api = kd_test_api();
    char *codes = kd_test_allocate(context, 3 * k);
    float *scales = kd_test_allocate(context, (M + 1) * sizeof *scales);
    ck_assert_ok(api->fill(context, codes, CODE, k, NULL));
    ck_assert_ok(api->fill(context, codes + k, 1, k, NULL));
    ck_assert_ok(api->fill(context, codes + 2 * k, 0xff, k, NULL));
    ck_assert_ok(api->copy(context, scales, a_scales, M * sizeof *scales, NULL));
    ck_assert_ok(api->copy(context, scales + M, &b_scale, sizeof b_scale, NULL));
    kd_tensor a = {codes, KD_I8, 2, {M, k}, {0, 1}}, b = {codes + k, KD_I8, 2, {N, k}, {k, 1}};
    kd_tensor a_scale = {scales, KD_F32, 2, {M, k / 32}, {1, 0}};
    kd_tensor b_scales = {scales + M, KD_F32, 2, {N, k / 32}, {0, 0}};
    kd_tensor result = new_matrix(context, KD_F32, M, N);
    kd_gemm_i8_args args = {sizeof args, &a, &b, &result, &a_scale, &b_scales};
    ck_assert_ok(api->gemm_i8(context, &args, &(kd_call){.size = sizeof(kd_call), .kernel = kernel}));
    ck_assert_ok(api->copy(context, c, result.data, matrix_bytes(&result), NULL));
    ck_assert_ok(api->stream_synchronize(context, NULL));
    ck_assert_ok(api->release(context, codes));
    ck_assert_ok(api->release(context, scales));
    ck_assert_ok(api->release(context, result.data));
}

static void assert_products(kd_context *context, const char *kernel, int64_t k, const float a_scales[M],
                            float b_scale) {
    float c[M][N];
    multiply(context, kernel, k, a_scales, b_scale, c);
    for (int m = 0; m < M; m++) {
        for (int n = 0; n < N; n++) {
            const double wanted = (n ? -1.0 : 1.0) * CODE * (double)k * a_scales[m] * b_scale;
            const bool right = isnan(wanted)   ? isnan(c[m][n])
                               : isinf(wanted) ? c[m][n] == wanted
                                               : fabs(c[m][n] - wanted) <= 1e-5 * fabs(wanted);
            ck_assert_msg(right, "%s, scale %a: wanted %a, but got %a", kernel, a_scales[m], wanted, c[m][n]);
        }
    }
}

static void assert_kernel(kd_context *context, const char *kernel) {
    static const struct {
        float a, b;
    } rare[] = {{0x1.fffffep103f, 1},        {0x1p104f, 1}, {-0x1.8p104f, 1},
                {0x1.234566p119f, 0x1p-60f}, {INFINITY, 1}, {0x3p-149f, 0x1p60f},
                {0x7fffffp-149f, 0x1p60f},   {NAN, 1}};
    float a_scales[M];
    for (int m = 0; m < M; m++)
        a_scales[m] = 1 + (float)m * 0.0123457f;
    assert_products(context, kernel, 20480, a_scales, 1); /* equal blocks all round the same way */
    for (int i = 0; i < COUNT(rare); i++) {
        a_scales[M - 1] = rare[i].a;
        assert_products(context, kernel, 288, a_scales, rare[i].b);
    }
}

START_TEST(any_scale_of_a_keeps_the_error_bound) {
    kd_context *context = open_simulated(amd_targets[_i]);
    kd_kernel_info kernel = {.size = sizeof kernel};
    int tested = 0;
    for (int i = 0; kd_test_api()->kernel_info(context, "gemm_i8", i, &kernel) == KD_OK; i++) {
        if (strstr(kernel.name, matrix_prefix_of(amd_targets[_i])) && strstr(kernel.name, "x128_b32")) {
            assert_kernel(context, kernel.name);
            tested++;
        }
    }
    ck_assert_int_gt(tested, 0);
    kd_test_api()->context_destroy(context);
}
END_TEST

/* A block of Q4_K whose weights are all -63 times `minimum`, an f16, by a row of `code` with that scale. */
static float product_with_minimum(kd_context *context, const char *kernel, uint16_t minimum, int8_t code,
                                  float a_scale) {
    enum { K = 256, CODE_BYTES = K / 2 };
    struct inputs {
        int8_t a[K];
        uint16_t header[8];
        float a_scales[K / 32], c;
    } host = {.header = {0, minimum, 0xffff, 0xffff, 0xffff, 0xffff, 0xffff, 0xffff}};
    memset(host.a, code, K);
    for (int i = 0; i < K / 32; i++)
        host.a_scales[i] = a_scale;
    const kd_api *api = kd_test_api();
    struct inputs *device = kd_test_allocate(context, sizeof host);
    ck_assert_ok(api->copy(context, device, &host, sizeof host, NULL));
    kd_tensor a = kd_dense(device->a, KD_I8, 2, (int64_t[]){1, K});
    kd_tensor a_scales = kd_dense(device->a_scales, KD_F32, 2, (int64_t[]){1, K / 32});
    kd_tensor codes = kd_dense(device->a, KD_U8, 2, (int64_t[]){1, CODE_BYTES});
    kd_tensor header = kd_dense(device->header, KD_U8, 2, (int64_t[]){1, sizeof host.header});
    kd_tensor c = kd_dense(&device->c, KD_F32, 2, (int64_t[]){1, 1});
    kd_gemm_quant_args args = {.size = sizeof args,
                               .a = &a,
                               .a_scale = &a_scales,
                               .codes = &codes,
                               .scales = &header,
                               .c = &c,
                               .format = KD_Q4_K};
    ck_assert_ok(api->gemm_quant(context, &args, &(kd_call){.size = sizeof(kd_call), .kernel = kernel}));
    ck_assert_ok(api->copy(context, &host.c, &device->c, sizeof host.c, NULL));
    ck_assert_ok(api->stream_synchronize(context, NULL));
    ck_assert_ok(api->release(context, device));
    return host.c;
}

START_TEST(minimums_keep_a_nan_and_the_bits_of_any_sum) {
    const float tiny = 0x1.5555p-126f, huge = 0x1.fffp99f;
    kd_context *context = open_simulated(amd_targets[_i]);
    kd_kernel_info kernel = {.size = sizeof kernel};
    for (int i = 0; kd_test_api()->kernel_info(context, "gemm_quant", i, &kernel) == KD_OK; i++) {
        if (!strstr(kernel.name, matrix_prefix_of(amd_targets[_i])))
            continue;
        ck_assert_float_nan(product_with_minimum(context, kernel.name, 0x7fff, CODE, 1));
        const double wanted = -63 * 65504.0 * CODE * 256 * tiny;
        ck_assert_double_eq_tol(product_with_minimum(context, kernel.name, 0x7bff, CODE, tiny) / wanted, 1,
                                1e-5);
        ck_assert_double_eq_tol(product_with_minimum(context, kernel.name, 0x0400, -128, huge) / huge,
                                63 * 0x1p-14 * 128 * 256, 1e-3);
    }
    kd_test_api()->context_destroy(context);
}
END_TEST

void add_scale_tests(Suite *suite) {
    TCase *tests = tcase_create("scales");
    for (int i = 0; i < amd_target_count; i++) {
        if (!matrix_prefix_of(amd_targets[i]))
            continue;
        tcase_add_loop_test(tests, any_scale_of_a_keeps_the_error_bound, i, i + 1);
        tcase_add_loop_test(tests, minimums_keep_a_nan_and_the_bits_of_any_sum, i, i + 1);
    }
    suite_add_tcase(suite, tests);
}
