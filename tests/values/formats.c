/* Blocks as a file has them, through repack and then through gather_quant and gemm_quant. */
#include "values/suite.h"

enum { MOST_WEIGHTS = 256, MOST_BYTES = 144, HALF = 16, MOST_HALVES = MOST_WEIGHTS / HALF };

typedef struct weights {
    kd_format_info info;
    _Alignas(16) uint8_t bytes[KD_PLANES][MOST_BYTES];
    kd_tensor plane[KD_PLANES];
} weights;

/* The products that follow are its check. */
static void keep_plane(const void *expected, const void *output, const char *kernel) {
    (void)expected, (void)output, (void)kernel;
}

/* One block, of a format that has no extra plane. */
static void repack(int device, int32_t format, uint8_t *block, weights *w) {
    *w = (weights){{sizeof w->info}};
    ck_assert_ok(kd_test_api()->format_info(format, &w->info));
    kd_tensor blocks = kd_dense(block, KD_U8, 2, (int64_t[]){1, w->info.block_bytes});
    for (int which = 0; which < KD_PLANES; which++)
        w->plane[which] = kd_dense(w->bytes[which], KD_U8, 2, (int64_t[]){1, w->info.plane_bytes[which]});
    kd_tensor *codes = &w->plane[KD_PLANE_CODES], *scales = &w->plane[KD_PLANE_SCALES];
    kd_repack_args args = {sizeof args, &blocks, codes, NULL, scales, format};
    run_every_kernel(device, HOST_CALL(repack, scales, codes, &args), keep_plane, NULL);
    run_every_kernel(device, HOST_CALL(repack, scales, scales, &args), keep_plane, NULL);
}

/* `values` has one for each 16 weights. Each row of `a` picks out one of those, and one row takes the path of
 * a single token. */
static void expect_weights(int device, int32_t format, uint8_t *block, const double *values,
                           float scale_of_a) {
    weights w;
    repack(device, format, block, &w);
    const int length = w.info.block_length, halves = length / HALF;
    const kd_tensor *codes = &w.plane[KD_PLANE_CODES], *scales = &w.plane[KD_PLANE_SCALES];

    float results[MOST_WEIGHTS], a_scales[MOST_HALVES * MOST_WEIGHTS / 32];
    double all[MOST_WEIGHTS];
    for (int i = 0; i < length; i++)
        all[i] = values[i / HALF];
    kd_tensor index = kd_dense(&(int32_t){0}, KD_I32, 1, (int64_t[]){1}), y = F32(results, 1, length);
    kd_gather_quant_args gather = {sizeof gather, codes, NULL, scales, NULL, &index, &y, format};
    expect_floats(device, HOST_CALL(gather_quant, y, &y, &gather), all, 1e-8, 0);

    int8_t picks[MOST_HALVES * MOST_WEIGHTS] = {0};
    for (int row = 0; row < halves; row++)
        picks[row * length + row * HALF + row] = 1;
    for (int i = 0; i < COUNT(a_scales); i++)
        a_scales[i] = scale_of_a;
    for (int i = 0; i < halves; i++)
        all[i] = values[i] * scale_of_a;
    for (int m = 1; m <= halves; m += halves - 1) {
        kd_tensor a = kd_dense(picks, KD_I8, 2, (int64_t[]){m, length});
        kd_tensor a_scale = F32(a_scales, m, length / 32), c = F32(results, m, 1);
        kd_gemm_quant_args gemm = {sizeof gemm, &a, &a_scale, codes, NULL, scales, .c = &c, .format = format};
        expect_floats(device, HOST_CALL(gemm_quant, residual, &c, &gemm), all, 1e-5, 0);
    }
}

/* Of Q4_K, with d = 2^exponent and dmin half of that. */
static void expect_sub_blocks(int device, int exponent, float scale_of_a) {
    static const double sub_blocks[] = {-1.5, 1, -0.5, 4, 27, 86, 29, 90};
    uint8_t block[MOST_BYTES] = {0x00, 0x3c + 4 * exponent, 0x00, 0x38 + 4 * exponent};
    for (int i = 4; i < MOST_BYTES; i++)
        block[i] = (uint8_t)(i < 16 ? 0xc1 + i - 4 : 0x21);
    double values[MOST_HALVES];
    for (int i = 0; i < MOST_HALVES; i++)
        values[i] = ldexp(sub_blocks[i / 2], exponent);
    expect_weights(device, KD_Q4_K, block, values, scale_of_a);
}

START_TEST(packed_sub_scales) {
    expect_sub_blocks(_i, 0, 1);
}

START_TEST(a_subnormal_scale_of_a_keeps_its_last_bits) {
    expect_sub_blocks(_i, 15, 0x2007p-149f);
}

START_TEST(the_ends_of_a_scales_range) {
    static const struct {
        uint8_t scale;
        double value;
    } cases[] = {{0, 3.52648305e-38}, {127, 6}, {134, 768}};
    for (int i = 0; i < COUNT(cases); i++) {
        uint8_t block[1 + HALF] = {cases[i].scale};
        memset(block + 1, 0xf7, HALF);
        expect_weights(_i, KD_MXFP4, block, (double[]){cases[i].value, -cases[i].value}, 1);
    }
}

TCase *format_tests(int devices) {
    TCase *tests = tcase_create("formats");
    tcase_add_loop_test(tests, packed_sub_scales, 0, devices);
    tcase_add_loop_test(tests, a_subnormal_scale_of_a_keeps_its_last_bits, 0, devices);
    tcase_add_loop_test(tests, the_ends_of_a_scales_range, 0, devices);
    return tests;
}
