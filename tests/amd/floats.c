/* What gemm_float costs under the shipped configs, in the simulator's counts. */
#include "amd/suite.h"

enum { SAMPLED_WORKGROUPS = 1, N = 4096, TYPE_PAIRS = 9, CASES = 2 * TYPE_PAIRS };

typedef struct product {
    int32_t a_type, b_type;
    int64_t k;
} product;

/* Each pair of types, with a K of whole vectors and an odd one. */
static product product_at(int index, int64_t k) {
    static const int32_t types[] = {KD_F32, KD_F16, KD_BF16};
    return (product){types[index % 3], types[index / 3 % 3], k - index / TYPE_PAIRS};
}

static bool is_packed(product p) {
    return p.a_type == KD_F16 && p.b_type == KD_F16;
}

static int64_t bytes_of(int32_t dtype, int64_t rows, int64_t cols) {
    return rows * cols * kd_dtype_bits(dtype) / 8;
}

static gemm_counts count(const char *arch, product p, int64_t m) {
    const kd_api *api = kd_test_api();
    kd_context *context = open_simulated(arch);
    kd_tensor tensors[] = {new_matrix(context, p.a_type, m, p.k), new_matrix(context, p.b_type, N, p.k),
                           new_matrix(context, KD_F32, m, N)};
    kd_gemm_float_args args = {.size = sizeof args, .a = &tensors[0], .b = &tensors[1], .c = &tensors[2]};
    gemm_counts counts = {.choice = {sizeof counts.choice}};

    start_counts(SAMPLED_WORKGROUPS, args.b);
    ck_assert_ok(
        api->gemm_float(context, &args, &(kd_call){.size = sizeof(kd_call), .choice = &counts.choice}));
    finish_counts(context, arch, tensors, COUNT(tensors), &counts);
    return counts;
}

START_TEST(decode_reads_each_weight_once_in_vectors) {
    product p = product_at(_i, 4096);
    for (int m = 1; m <= 4; m += 3) {
        gemm_counts counts = count("gfx906", p, m);
        int64_t bytes = bytes_of(p.b_type, N, p.k);
        ck_assert_count(counts, counts.weights.bytes_read, ==, bytes);
        int64_t bytes_per_load = 64 * 16;
        ck_assert_count(counts, counts.weights.loads[KDSIM_WIDTH_16] * bytes_per_load, ==,
                        bytes_of(p.b_type, N, 4096));
        ck_assert_count(counts, counts.gemm.total.instructions[KDSIM_DOT] > 0, ==, is_packed(p));
        ck_assert_count(counts, counts.gemm.max_loads_in_flight, >=, 5);
        if (m == 1)
            ck_assert_count(counts, counts.gemm.waves_per_simd, >=, 4);
    }
}
END_TEST

START_TEST(prefill_is_mostly_products) {
    product p = product_at(_i, 1024);
    gemm_counts counts = count("gfx906", p, 512);
    const kdsim_work *work = &counts.gemm.total;
    double products = 512.0 * N * p.k / 64 / (is_packed(p) ? 2 : 1);
    ck_assert_count(counts, products / (work->instructions[KDSIM_DOT] + work->instructions[KDSIM_VALU]), >=,
                    0.8);
    ck_assert_count(counts, work->instructions[KDSIM_DOT] > 0, ==, is_packed(p));
    ck_assert_count(counts, counts.gemm.max_loads_in_flight, >=, 3);
    ck_assert_count(counts, counts.gemm.waves_per_simd, >=, 2);
}
END_TEST

/* Its MFMA over 32 halves takes 4 cycles of a compute unit. */
START_TEST(gfx950_multiplies_halves_on_its_deeper_instruction) {
    const int32_t dtype = _i ? KD_BF16 : KD_F16;
    gemm_counts counts = count("gfx950", (product){dtype, dtype, 1024}, 512);
    ck_assert_count(counts, counts.gemm.total.matrix_cycles, ==, 512.0 * N * 1024 / (16 * 16 * 32) * 4);
    ck_assert_count(counts, counts.gemm.total.lds_bank_conflicts, ==, 0);
}
END_TEST

void add_float_tests(Suite *suite) {
    TCase *tests = tcase_create("floats");
    if (kd_is_built("gfx906")) {
        tcase_add_loop_test(tests, decode_reads_each_weight_once_in_vectors, 0, CASES);
        tcase_add_loop_test(tests, prefill_is_mostly_products, 0, CASES);
    }
    if (kd_is_built("gfx950"))
        tcase_add_loop_test(tests, gfx950_multiplies_halves_on_its_deeper_instruction, 0, 2);
    suite_add_tcase(suite, tests);
}
