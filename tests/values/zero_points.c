/* gemm_i8 takes any int32 as a zero point. The sum is exact before it is rounded to a float, or saturates in
 * an integer c. */
#include "values/suite.h"

enum { MOST_BATCH = 2, MOST_M = 45, N = 72, K = 1024, BLOCK = 32, BLOCKS = K / BLOCK };

static const int32_t zero_points[] = {20000, INT32_MIN, INT32_MAX, 3, -129,  256,    128,    -128,
                                      127,   255,       -1,        0, 65536, -32769, 1 << 24};

typedef struct problem {
    int32_t a, b, c; /* types */
    int m, batch;
    bool b_sum, block_scales, block_zeros;
} problem;

/* A thread of the wgmma kernels writes four rows at once only from 25 rows on. */
static const problem problems[] = {
    {KD_I8, KD_I8, KD_F32, 1, 1},
    {KD_I8, KD_I8, KD_F32, MOST_M, 1, .b_sum = true},
    {KD_I8, KD_I8, KD_I32, 16, 1, .b_sum = true},
    {KD_U8, KD_I8, KD_F32, 15, 2},
    {KD_U8, KD_I8, KD_I32, 8, 2, .b_sum = true},
    {KD_I8, KD_I8, KD_I8, 4, 1},
    {KD_U8, KD_I4, KD_I32, MOST_M, 1},
    {KD_I8, KD_I4, KD_F32, 15, 1, .b_sum = true},
    {KD_I8, KD_I8, KD_F32, 15, 1, .block_scales = true},
    {KD_U8, KD_I8, KD_F32, 15, 2, .block_zeros = true},
    {KD_I8, KD_I4, KD_F32, 3, 1, .block_scales = true, .block_zeros = true},
};

static int a_value(const problem *p, int row, int k) {
    return row == 0 ? 0 : (row * 89 + k * k * 7) % 256 - (p->a == KD_U8 ? 0 : 128);
}

/* The first rows hold the largest value, the smallest, and a pattern that sums to 0 in every block. */
static int b_value(const problem *p, int row, int k) {
    int top = p->b == KD_I4 ? 7 : 127;
    switch (row) {
    case 0: return top;
    case 1: return -top - 1;
    case 2: return k % 2 ? top : -top;
    default: return (row * 37 + k * (k + row)) % (2 * top + 2) - top - 1;
    }
}

static int32_t zero_point(const problem *p, int row, int block) {
    return zero_points[(row + (p->block_zeros ? block * row : 0)) % COUNT(zero_points)];
}

static float b_scale(int row, int block) {
    return 1 + (float)((row + block) % 4) / 4;
}

static int64_t block_sum(const problem *p, int a_row, int b_row, int block) {
    int64_t sum = 0;
    for (int k = block * BLOCK; k < (block + 1) * BLOCK; k++)
        sum += ((int64_t)a_value(p, a_row, k) - zero_point(p, a_row, block)) * b_value(p, b_row, k);
    return sum;
}

typedef struct expectation {
    const problem *problem;
    double value[MOST_BATCH * MOST_M * N], bound[MOST_BATCH * MOST_M * N];
} expectation;

static void expect(expectation *e, int at) {
    const problem *p = e->problem;
    int a_row = at / N, b_row = a_row / p->m * N + at % N;
    int64_t sum = 0;
    double scaled = 0, magnitudes = 0;
    for (int block = 0; block < BLOCKS; block++) {
        int64_t term = block_sum(p, a_row, b_row, block);
        double scaled_term = (double)term * (p->block_scales ? b_scale(b_row, block) : 1);
        sum += term;
        scaled += scaled_term;
        magnitudes += fabs(scaled_term);
    }
    bool blocked = p->block_scales || p->block_zeros;
    double top = p->c == KD_I8 ? INT8_MAX : INT32_MAX;
    e->value[at] = p->c != KD_F32 ? fmax(fmin((double)sum, top), -top - 1) : blocked ? scaled : (float)sum;
    e->bound[at] = blocked ? 1e-5 * magnitudes : 0;
}

static void check(const void *expected, const void *c, const char *kernel) {
    const expectation *e = expected;
    const problem *p = e->problem;
    for (int at = 0; at < p->batch * p->m * N; at++) {
        double got = p->c == KD_F32   ? (double)((const float *)c)[at]
                     : p->c == KD_I32 ? ((const int32_t *)c)[at]
                                      : ((const int8_t *)c)[at];
        if (!(fabs(got - e->value[at]) <= e->bound[at]))
            ck_abort_msg("%s, problem %d: c[%d][%d] is %.10g, not %.10g", kernel, (int)(p - problems), at / N,
                         at % N, got, e->value[at]);
    }
}

static void run_problem(int device, const problem *p, expectation *e) {
    static uint8_t a[MOST_BATCH * MOST_M * K], b[MOST_BATCH * N * K];
    static int32_t c[MOST_BATCH * MOST_M * N], zeros[MOST_BATCH * MOST_M * BLOCKS];
    static float scales[MOST_BATCH * N * BLOCKS];
    int32_t b_sums[MOST_BATCH * N] = {0};
    int zeros_per_row = p->block_zeros ? BLOCKS : 1;
    for (int at = 0; at < p->batch * p->m * K; at++)
        a[at] = a_value(p, at / K, at % K);
    for (int at = 0; at < p->batch * N * K; at++) {
        int value = b_value(p, at / K, at % K);
        b_sums[at / K] += value;
        if (p->b == KD_I8)
            b[at] = value;
        else
            b[at / 2] = at % 2 ? b[at / 2] | (value & 15) << 4 : value & 15;
    }
    for (int at = 0; at < p->batch * p->m * zeros_per_row; at++)
        zeros[at] = zero_point(p, at / zeros_per_row, at % zeros_per_row);
    for (int at = 0; at < COUNT(scales); at++)
        scales[at] = b_scale(at / BLOCKS, at % BLOCKS);
    e->problem = p;
    for (int at = 0; at < p->batch * p->m * N; at++)
        expect(e, at);

    kd_tensor tensors[] = {kd_dense(a, p->a, 3, (int64_t[]){p->batch, p->m, K}),
                           kd_dense(b, p->b, 3, (int64_t[]){p->batch, N, K}),
                           kd_dense(c, p->c, 3, (int64_t[]){p->batch, p->m, N}),
                           kd_dense(zeros, KD_I32, 3, (int64_t[]){p->batch, p->m, zeros_per_row}),
                           kd_dense(b_sums, KD_I32, 2, (int64_t[]){p->batch, N}),
                           kd_dense(scales, KD_F32, 3, (int64_t[]){p->batch, N, BLOCKS})};
    kd_gemm_i8_args args = {sizeof args,
                            &tensors[0],
                            &tensors[1],
                            &tensors[2],
                            .a_zero = &tensors[3],
                            .b_sum = p->b_sum ? &tensors[4] : NULL,
                            .b_scale = p->block_scales ? &tensors[5] : NULL};
    run_every_kernel(device, HOST_CALL(gemm_i8, residual, args.c, &args), check, e);
}

START_TEST(no_zero_point_makes_a_sum_wrap) {
    static expectation e;
    const problem *p = &problems[_i % COUNT(problems)];
    run_problem(_i / COUNT(problems), p, &e);
    if (p->b == KD_I8 && p->c == KD_F32 && !p->block_scales)
        ck_assert_double_eq(e.value[0], -2600960000.0); /* a = 0, b = 127, a_zero = 20000 */
}
END_TEST

TCase *zero_point_tests(int devices) {
    TCase *tests = tcase_create("zero_points");
    tcase_add_loop_test(tests, no_zero_point_makes_a_sum_wrap, 0, devices * COUNT(problems));
    return tests;
}
