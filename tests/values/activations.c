/* gemm_i8's alpha multiplies the true activation, however far below the range of f32 that lies. */
#include "values/suite.h"

enum { MOST_M = 45, N = 32, K = 384, BLOCK = 32 };

static const float alphas[] = {1e30f, -3e38f, 1e10f};

/* The bias runs from 1 down to `lowest`, where the activation is about 1e-47. */
static const struct {
    int32_t act;
    float lowest;
} curves[] = {{KD_ACT_SILU, -112}, {KD_ACT_GELU_ERF, -14.5f}, {KD_ACT_GELU_TANH, -11}};

typedef struct problem {
    int m;
    int32_t act;
    float alpha, bias[N];
} problem;

static double activation(int32_t act, double x) {
    if (act == KD_ACT_GELU_ERF)
        return x * erfc(-x / sqrt(2)) / 2;
    return x / (1 + exp(act == KD_ACT_SILU ? -x : -2 * sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

/* With a = 0, the activation's argument is the bias. */
static void run_problem(int device, problem *p, bool blocked) {
    static int8_t zeros[MOST_M * K];
    static double wanted[MOST_M * N];
    static float c[MOST_M * N], scales[N * K / BLOCK];
    kd_tensor tensors[] = {kd_dense(zeros, KD_I8, 2, (int64_t[]){p->m, K}),
                           kd_dense(zeros, KD_I8, 2, (int64_t[]){N, K}),
                           kd_dense(c, KD_F32, 2, (int64_t[]){p->m, N}),
                           kd_dense(scales, KD_F32, 2, (int64_t[]){N, blocked ? K / BLOCK : 1}),
                           kd_dense(p->bias, KD_F32, 1, (int64_t[]){N})};
    kd_gemm_i8_args args = {
        sizeof args,         &tensors[0],        &tensors[1],  &tensors[2], .b_scale = &tensors[3],
        .bias = &tensors[4], .alpha = &p->alpha, .act = p->act};
    for (int at = 0; at < p->m * N; at++)
        wanted[at] = p->alpha * activation(p->act, p->bias[at % N]);
    expect_floats(device, HOST_CALL(gemm_i8, residual, args.c, &args), wanted, 1e-4, 0);
}

START_TEST(alpha_comes_before_any_flush) {
    int curve = _i % COUNT(curves);
    for (int i = 0; i < COUNT(alphas); i++) {
        problem p = {i ? 3 : MOST_M, curves[curve].act, alphas[i]};
        for (int n = 0; n < N; n++)
            p.bias[n] = 1 + (curves[curve].lowest - 1) * (float)n / (N - 1);
        if (p.act == KD_ACT_SILU)
            p.bias[N - 2] = -90;
        run_problem(_i / COUNT(curves), &p, i == 1);
    }
}
END_TEST

TCase *activation_tests(int devices) {
    TCase *tests = tcase_create("activations");
    tcase_add_loop_test(tests, alpha_comes_before_any_flush, 0, devices * COUNT(curves));
    return tests;
}
