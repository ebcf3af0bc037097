/* gemm_quant's vector kernels add products in 16 bits. Only a whole group of extreme codes, against extreme
 * activations, comes near that limit, and random values never give one. */
#include "support/suite.h"

#include <math.h>

/* Row n has one byte throughout its codes, and 0 or 255 throughout `extra`. */
enum { M = 2, N = 512, K = 256, GROUPS = K / 32, MOST_CODEBOOK_BYTES = 16384 };

static const int8_t extremes[M] = {INT8_MIN, INT8_MAX};

static uint8_t planes[KD_PLANES][N * K] __attribute__((aligned(16)));
static uint8_t codebook[MOST_CODEBOOK_BYTES] __attribute__((aligned(8)));
static float weights[N][K];

static kd_tensor matrix(void *data, int32_t dtype, int64_t rows, int64_t cols) {
    return kd_dense(data, dtype, 2, (int64_t[]){rows, cols});
}

static kd_tensor fill_plane(const kd_format_info *info, enum kd_plane which) {
    const int bytes = K / info->block_length * info->plane_bytes[which];
    for (int n = 0; n < N; n++) {
        const int byte[KD_PLANES] = {n % 256, n / 256 * 255, 0x3c /* a finite scale in every format */};
        memset(planes[which] + n * bytes, byte[which], bytes);
    }
    return matrix(planes[which], KD_U8, N, bytes);
}

/* Fills `weights`, and returns the largest magnitude. */
static double decode(kd_context *context, const kd_gemm_quant_args *of) {
    int32_t rows[N];
    for (int n = 0; n < N; n++)
        rows[n] = n;
    const kd_tensor indices = kd_dense(rows, KD_I32, 1, (int64_t[]){N}), y = matrix(weights, KD_F32, N, K);
    const kd_gather_quant_args args = {sizeof args,  of->codes, of->extra, of->scales,
                                       of->codebook, &indices,  &y,        of->format};
    ck_assert_int_eq(kd_test_api()->gather_quant(context, &args, NULL), KD_OK);
    double largest = 0;
    for (int i = 0; i < N * K; i++)
        largest = fmax(largest, fabsf(weights[i / K][i % K]));
    return largest;
}

static double worst_error(float c[M][N]) {
    double worst = 0;
    for (int n = 0; n < N; n++) {
        double sum = 0;
        for (int k = 0; k < K; k++)
            sum += weights[n][k];
        for (int m = 0; m < M; m++)
            worst = isfinite(c[m][n]) ? fmax(worst, fabs(c[m][n] - sum * extremes[m])) : INFINITY;
    }
    return worst;
}

START_TEST(extreme_codes_do_not_overflow) {
    const kd_api *api = kd_test_api();
    kd_context *context;
    kd_context_options options = {.size = sizeof options, .device = "cpu", .threads = 1};
    ck_assert_int_eq(api->context_create(&options, &context), KD_OK);
    kd_format_info info = {.size = sizeof info};
    ck_assert_int_eq(api->format_info(_i, &info), KD_OK);

    int8_t a[M][K];
    float a_scale[M][GROUPS], c[M][N];
    for (int m = 0; m < M; m++) {
        memset(a[m], extremes[m], K);
        for (int group = 0; group < GROUPS; group++)
            a_scale[m][group] = 1;
    }
    memset(codebook, _i == KD_IQ1_S || _i == KD_IQ1_M ? 1 : INT8_MAX, sizeof codebook);
    const kd_tensor a_tensor = matrix(a, KD_I8, M, K), scale_tensor = matrix(a_scale, KD_F32, M, GROUPS),
                    c_tensor = matrix(c, KD_F32, M, N), codes = fill_plane(&info, KD_PLANE_CODES),
                    extra = fill_plane(&info, KD_PLANE_EXTRA), scales = fill_plane(&info, KD_PLANE_SCALES),
                    entries = kd_dense(codebook, KD_U8, 1, (int64_t[]){info.codebook_bytes});
    const kd_gemm_quant_args args = {.size = sizeof args,
                                     .a = &a_tensor,
                                     .a_scale = &scale_tensor,
                                     .codes = &codes,
                                     .extra = info.plane_bytes[KD_PLANE_EXTRA] ? &extra : NULL,
                                     .scales = &scales,
                                     .codebook = info.codebook_bytes ? &entries : NULL,
                                     .c = &c_tensor,
                                     .format = _i};
    const double bound = 1e-5 * K * 128 * decode(context, &args);

    int runs = 0;
    kd_kernel_info kernel = {.size = sizeof kernel};
    for (int index = 0; api->kernel_info(context, "gemm_quant", index, &kernel) == KD_OK; index++) {
        memset(c, 0xff, sizeof c);
        const kd_status status =
            api->gemm_quant(context, &args, &(kd_call){.size = sizeof(kd_call), .kernel = kernel.name});
        if (status == KD_UNSUPPORTED)
            continue;
        ck_assert_msg(status == KD_OK && worst_error(c) <= bound, "%s on %s", info.name, kernel.name);
        runs++;
    }
    ck_assert_int_gt(runs, 0);
    api->context_destroy(context);
}
END_TEST

Suite *kd_suite(void) {
    TCase *tests = tcase_create("saturation");
    tcase_add_loop_test(tests, extreme_codes_do_not_overflow, 0, KD_U4_128 + 1);
    Suite *suite = suite_create("cpu saturation");
    suite_add_tcase(suite, tests);
    return suite;
}
