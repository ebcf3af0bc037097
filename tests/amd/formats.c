/* What gemm_quant costs under gfx906's shipped config, in the simulator's counts. */
#include "amd/prediction.h"
#include "amd/suite.h"

enum { N = 14336, K = 4096 };

static const struct {
    int32_t format;
    double dot_share; /* the least in prefill; ggml's is 0.60 in Q8_0, and less in the others */
} tuned[] = {{KD_Q8_0, 0.70}, {KD_Q4_0, 0.70},   {KD_Q4_K, 0.62}, {KD_Q5_K, 0.62},
             {KD_Q6_K, 0.57}, {KD_IQ4_XS, 0.67}, {KD_MXFP4, 0.67}};

static gemm_counts count(int32_t format, int64_t m) {
    return count_quant("gfx906", format, (gemm_shape){m, N, K});
}

START_TEST(decode_reads_each_weight_once_and_one_token_has_eight_waves) {
    kd_format_info info = {.size = sizeof info};
    ck_assert_ok(kd_test_api()->format_info(tuned[_i].format, &info));
    const int64_t code_bytes = (int64_t)N * K / info.block_length * info.plane_bytes[KD_PLANE_CODES];
    for (int m = 1; m <= 8; m *= 2) {
        gemm_counts counts = count(tuned[_i].format, m);
        ck_assert_count(counts, counts.weights.bytes_read, ==, code_bytes);
        ck_assert_count(counts, counts.weights.loads[KDSIM_WIDTH_16] * 64 * 16, ==, code_bytes);
        ck_assert_count(counts, counts.gemm.waves_per_simd, >=, m == 1 ? 8 : 2);
    }
}
END_TEST

START_TEST(up_to_four_tokens_keep_memory_busy) {
    char problem[96];
    kd_format_info info = {.size = sizeof info};
    ck_assert_ok(kd_test_api()->format_info(tuned[_i].format, &info));
    for (int m = 1; m <= 4; m *= 4) {
        snprintf(problem, sizeof problem, "gemm_quant m=%d n=%d k=%d format=%s", m, N, K, info.name);
        const kdsim_prediction predicted = predict_problem(problem, 0).prediction;
        ck_assert_double_ge(predicted.busy[KDSIM_MEMORY] / predicted.seconds, m == 1 ? 0.9 : 0.7);
    }
}
END_TEST

START_TEST(prefill_is_mostly_dot_products) {
    gemm_counts counts = count(tuned[_i].format, 512);
    const kdsim_work *work = &counts.gemm.total;
    double products = 512.0 * N * K / 64 / 4;
    ck_assert_count(counts, products / (work->instructions[KDSIM_DOT] + work->instructions[KDSIM_VALU]), >=,
                    tuned[_i].dot_share);
    ck_assert_count(counts, counts.gemm.waves_per_simd, >=, 2);
}
END_TEST

void add_format_tests(Suite *suite) {
    if (!kd_is_built("gfx906"))
        return;
    TCase *tests = tcase_create("formats");
    tcase_add_loop_test(tests, decode_reads_each_weight_once_and_one_token_has_eight_waves, 0, COUNT(tuned));
    tcase_add_loop_test(tests, up_to_four_tokens_keep_memory_busy, 0, COUNT(tuned));
    tcase_add_loop_test(tests, prefill_is_mostly_dot_products, 0, COUNT(tuned));
    suite_add_tcase(suite, tests);
}
