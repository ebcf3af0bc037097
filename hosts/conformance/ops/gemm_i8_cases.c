/* The GEMM's fixed cases. */
#include "draw.h"
#include "expect.h"
#include "ops/gemm_i8.h"

#include <float.h>

static void matrices(kd_case *c, int32_t dtype, int32_t out, int64_t m, int64_t n, int64_t k) {
    c->arrangement = KD_PADDED;
    kd_input(c, A, dtype, KD_SHAPE(m, k));
    kd_input(c, B, KD_I8, KD_SHAPE(n, k));
    c->arrangement = KD_PACKED;
    kd_output(c, C, out, KD_SHAPE(m, n));
}

static void scalar(kd_case *c, int slot, int32_t dtype, double value) {
    kd_input(c, slot, dtype, KD_SHAPE(1, 1))->hidden_axes = UINT32_MAX;
    kd_set(c, slot, &value, 1);
}

/* Any load past a tensor's end faults, and int32 bits stored as they are would be no such f32 sum. */
static void decode_step(kd_case *c, int64_t n, int64_t k) {
    matrices(c, KD_I8, KD_F32, 1, n, k);
    for (int slot = A; slot <= C; slot++)
        c->tensor[slot]->edge = KD_ENDS_MEMORY;
    kd_fill_uniform(c, A, INT8_MIN, INT8_MAX);
    kd_fill_uniform(c, B, INT8_MIN, INT8_MAX);
    c->error_cap = 0;
}

static void decode_depths(kd_case *c, int variant) {
    static const int64_t depths[] = {1472, 1536, 3584, 4096, 4864, 8960, 14336};
    decode_step(c, 3 + 2 * variant, depths[variant]);
}

/* The feed-forward layers of Qwen2.5 0.5B, 1.5B and 7B and of Llama 3 8B, down and up. */
static void decode_models(kd_case *c, int variant) {
    static const int64_t widths[][2] = {{896, 4864}, {1536, 8960}, {3584, 18944}, {4096, 14336}};
    int up = kd_digit(&variant, 2);
    c->sampled = true;
    decode_step(c, widths[variant][up], widths[variant][!up]);
}

/* More tiles than a large card has compute units, so that a kernel writes one while it multiplies the next.
 */
static void many_tiles(kd_case *c, int variant) {
    enum { M = 531, N = 8580, K = 272 };
    static const int32_t types[] = {KD_F32, KD_F16, KD_BF16};
    c->sampled = true;
    matrices(c, KD_I8, types[variant % 3], M, N, K);
    kd_input(c, A_SCALE, KD_F32, KD_SHAPE(M, 1));
    kd_input(c, B_SCALE, KD_F32, KD_SHAPE(N, 1));
    kd_input(c, BIAS, KD_F32, KD_SHAPE(1, N))->hidden_axes = KD_AXIS(0);
    if (variant % 2)
        kd_input(c, RESIDUAL, types[variant / 2], KD_SHAPE(M, N));
    if (variant >= 4) {
        kd_input(c, A_ZERO, KD_I32, KD_SHAPE(M, 1));
        kd_input(c, B_SUM, KD_I32, KD_SHAPE(N, 1))->hidden_axes = KD_AXIS(1);
    }
    c->args.gemm_i8.act = variant % (KD_ACT_GELU_TANH + 1);
    c->alpha = variant == 3 ? -0.5f : 1;
    kd_gemm_fill(c);
}

static void known_sums(kd_case *c, int variant) {
    static const struct {
        int32_t dtype, k;
        double a[2], b[2], zero, result;
    } cases[] = {
        {KD_U8, 2, {255, 255}, {127, 127}, 0, 64770},
        {KD_I8, 1, {-128}, {-1}, 0, 128},
        {KD_I8, 2, {10, 20}, {2, -5}, 3, -71},
        {KD_U8, 32, {255, 255}, {127, 127}, 0, 16 * 64770},
        {KD_I8, 32, {-128, -128}, {-1, -128}, 0, 16 * (128 + 16384)},
        {KD_I8, 32, {10, 20}, {2, -5}, 3, 16 * -71},
    };
    int32_t out = kd_digit(&variant, 2) ? KD_F32 : KD_I32;
    matrices(c, cases[variant].dtype, out, 1, 1, cases[variant].k);
    kd_set(c, A, cases[variant].a, 2);
    kd_set(c, B, cases[variant].b, 2);
    if (cases[variant].zero != 0)
        scalar(c, A_ZERO, KD_I32, cases[variant].zero);
    c->error_cap = 0;
    kd_pin(c, C, &cases[variant].result, 1);
}

/* The longest K, and the longest that is a multiple of 32, with the largest products. */
static void longest_sums(kd_case *c, int variant) {
    static const struct {
        int32_t dtype, k;
        double a, zero;
    } cases[] = {{KD_I8, 131071, -128, 0},
                 {KD_I8, 131040, -128, 0},
                 {KD_U8, 65793, 255, 0},
                 {KD_U8, 65792, 0, 255},
                 {KD_I8, 65792, 127, -128}};
    matrices(c, cases[variant].dtype, KD_I32, 1, 1, cases[variant].k);
    kd_set(c, A, &cases[variant].a, 1);
    kd_set(c, B, KD_VALUES(-128));
    if (cases[variant].zero != 0)
        scalar(c, A_ZERO, KD_I32, cases[variant].zero);
    kd_pin(
        c, C,
        KD_VALUES(variant ? (cases[variant].a - cases[variant].zero) * -128 * cases[variant].k : 2147467264));
}

/* The zero point times the sum of b is past int32. */
static void far_zero_point(kd_case *c, int variant) {
    bool raw = kd_digit(&variant, 2), summed = kd_digit(&variant, 2);
    matrices(c, KD_I8, raw ? KD_I32 : KD_F32, variant ? 40 : 1, 3, 1024);
    kd_set(c, A, KD_VALUES(0));
    kd_set(c, B, KD_VALUES(127));
    scalar(c, A_ZERO, KD_I32, 20000);
    if (summed)
        kd_input(c, B_SUM, KD_I32, KD_SHAPE(3, 1))->hidden_axes = KD_AXIS(1);
    kd_gemm_sum_weights(c);
    kd_pin(c, C, KD_VALUES(raw ? INT32_MIN : -2600960000.0));
}

static void transpose(kd_buffer *matrix) {
    matrix->stride[0] = 1;
    matrix->stride[1] = matrix->shape.size[0];
}

static void layouts(kd_case *c, int variant) {
    enum { M = 17, N = 16, K = 16 };
    double a[M * K], b[N * K], results[M * N];
    for (int i = 0; i < M * K; i++) {
        int row = i / K;
        a[i] = row + 1;
        b[i % (N * K)] = row % N - 8;
        results[i] = K * (row + 1) * (i % N - 8);
    }
    matrices(c, KD_I8, KD_F32, M, N, K);
    for (int slot = A; slot <= C; slot++)
        if (kd_digit(&variant, 2))
            transpose(c->tensor[slot]);
    kd_set(c, A, a, KD_COUNT(a));
    kd_set(c, B, b, KD_COUNT(b));
    c->error_cap = 0;
    kd_pin(c, C, results, KD_COUNT(results));
}

static void odd_addresses(kd_case *c, int variant) {
    matrices(c, KD_I8, KD_I32, variant == 3 ? 1 : 3, 5, 64);
    if (variant <= C)
        c->tensor[variant]->shift = (int)kd_bytes(c->tensor[variant]->dtype, 1);
    else if (variant == 3)
        c->tensor[A]->stride[0] = c->tensor[C]->stride[0] = 0;
    else
        kd_reach_far(c->tensor[variant - 4], 0, 1 << 30);
    kd_fill_uniform(c, A, INT8_MIN, INT8_MAX);
    kd_fill_uniform(c, B, INT8_MIN, INT8_MAX);
}

/* However K is split, scale and bias apply once. */
static void split_sum(kd_case *c, int variant) {
    matrices(c, KD_I8, KD_F32, variant ? 17 : 1, 3, 1024);
    kd_set(c, A, KD_VALUES(1));
    kd_set(c, B, KD_VALUES(1));
    scalar(c, A_SCALE, KD_F32, 0.5);
    scalar(c, BIAS, KD_F32, 1);
    c->error_cap = 0;
    kd_pin(c, C, KD_VALUES(513));
}

/* What quantize makes of a row of zeros gives the bias. */
static void zero_row(kd_case *c, int blocked) {
    matrices(c, KD_I8, KD_F32, 2, 3, 64);
    kd_input(c, A_SCALE, KD_F32, KD_SHAPE(2, 1 + blocked));
    kd_input(c, B_SCALE, blocked ? KD_F16 : KD_F32, KD_SHAPE(3, 1 + blocked));
    kd_input(c, BIAS, KD_F32, KD_SHAPE(1, 3))->hidden_axes = KD_AXIS(0);
    kd_set(c, A, KD_VALUES(0));
    kd_fill_uniform(c, B, INT8_MIN, INT8_MAX);
    kd_set(c, A_SCALE, KD_VALUES(FLT_MIN));
    kd_set(c, B_SCALE, KD_VALUES(0.25));
    kd_set(c, BIAS, KD_VALUES(1.5, 0, -2));
    c->error_cap = 0;
    kd_pin(c, C, KD_VALUES(1.5, 0, -2));
}

static void rounded_codes(kd_case *c, int variant) {
    matrices(c, KD_I8, KD_I8, 1, 6, 32 + variant);
    kd_input(c, BIAS, KD_F32, KD_SHAPE(1, 6))->hidden_axes = KD_AXIS(0);
    kd_set(c, A, KD_VALUES(0));
    kd_set(c, B, KD_VALUES(1));
    kd_set(c, BIAS, KD_VALUES(0.5, 1.5, -2.5, 127.5, 1e10, -1e10));
    c->error_cap = 0;
    kd_pin(c, C, KD_VALUES(0, 2, -2, 127, 127, -128));
}

const kd_family kd_gemm_families[] = {
    {"decode_depths", 7, decode_depths},
    {"known_sums", 12, known_sums},
    {"far_zero_point", 8, far_zero_point},
    {"layouts", 8, layouts},
    {"odd_addresses", 7, odd_addresses},
    {"split_sum", 2, split_sum},
    {"zero_row", 2, zero_row},
    {"rounded_codes", 2, rounded_codes},
    {"longest_sums", 5, longest_sums, .heavy = true},
    {"decode_models", 8, decode_models, .heavy = true, .huge = true},
    {"many_tiles", 6, many_tiles, .heavy = true, .huge = true},
    {0},
};
