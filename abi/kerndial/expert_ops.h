/* The ops of a feed-forward layer with experts. The conventions are those of ops.h, and weights in a block
 * format are as in quant_ops.h.
 *
 * Each of M tokens has S slots, and `ids` names one of E experts for each. The id -1 leaves a slot empty: its
 * product is 0, without a bias. Any other id out of range gives NaN. E is from 1 to 32768, S is at most that,
 * N and K are at most 2^23, and an expert's matrix spans at most 2^31 weights. */
#ifndef KERNDIAL_EXPERT_OPS_H
#define KERNDIAL_EXPERT_OPS_H

#include "quant_ops.h"

/* The positions of the first `top` values of each row in sorted order. Equal values keep their order, -0
 * equals 0, and NaN comes last in both directions. A row has at most 2^30 values. */
typedef struct kd_sort_args {
    uint64_t size;
    const kd_tensor *x;       /* floating [..., length] */
    const kd_tensor *indices; /* i32 [..., top] */
    int32_t top;              /* at most the length; 0 for all */
    int32_t descending;
} kd_sort_args;

enum kd_score { KD_SCORE_SOFTMAX = 0, KD_SCORE_SIGMOID = 1 };

/* Chooses each token's `top` experts and their weights:
 *
 *   p       = score(x + bias)
 *   ids     = the first in sort's descending order of x + bias, or if that is given, of p + selection_bias
 *   weights = alpha * p[ids], and with `normalize`, over max(the sum of p[ids], min_sum)
 *
 * The ids of a token are distinct and in range, whatever x holds. E is at most 1024. */
typedef struct kd_route_args {
    uint64_t size;
    const kd_tensor *x;              /* floating [..., E] */
    const kd_tensor *ids;            /* i32 [..., top] */
    const kd_tensor *weights;        /* f32 [..., top] */
    const kd_tensor *bias;           /* optional, floating [E] */
    const kd_tensor *selection_bias; /* optional, floating [E] */
    const float *alpha;
    float min_sum;
    int32_t top;   /* at most E; 0 for all */
    int32_t score; /* enum kd_score */
    int32_t normalize;
} kd_route_args;

/* p[m,s,n] = sum over k of a[m,s,k] * w[e,n,k] + bias[e,n], where e = ids[m,s]
 *
 * c is p, or with `mix`, c[m,n] = sum over s of mix[m,s] * p[m,s,n] + residual[m,n].
 *
 * With weights in a block format, a and a_scale are as in gemm_quant. Floating weights are `codes` alone:
 * then a is floating too, there is no a_scale, and `format` is 0.
 *
 * It is 0 for i8 `codes` too. Those have f32 `scales` [E, N, 1], one for each row, as a_scale [M, S or 1, 1]
 * has for a. Their products are added in int32, in parts, so K is at most 131071. */
typedef struct kd_gemm_experts_args {
    uint64_t size;
    const kd_tensor *a;       /* [M, S, K], or [M, 1, K] for all slots */
    const kd_tensor *a_scale; /* f32, likewise with K / 32 or 1 */
    const kd_tensor *codes;   /* these are the weights w, [E, N, K] */
    const kd_tensor *extra;
    const kd_tensor *scales;
    const kd_tensor *codebook;
    const kd_tensor *ids;      /* i32 [M, S] */
    const kd_tensor *c;        /* f32 [M, S, N], or with mix [M, N] */
    const kd_tensor *bias;     /* optional, f32 [E, N] */
    const kd_tensor *mix;      /* optional, f32 [M, S] */
    const kd_tensor *residual; /* optional with mix, f32 [M, N]; may be c itself */
    int32_t format;
    int32_t precision; /* enum kd_precision */
} kd_gemm_experts_args;

enum kd_glu {
    KD_GLU_SILU = 0,      /* silu(gate) * up */
    KD_GLU_GELU_TANH = 1, /* these two likewise */
    KD_GLU_GELU_ERF = 2,
    /* gpt-oss's: g * sigmoid(1.702 g) * (u + 1), for the gate at most `limit`, and up within +-limit */
    KD_GLU_OAI = 3
};

/* c = glu(gate, up), of two products as p above. Their weights are the two halves of a first axis, which may
 * have any stride, so they can be two tensors of a file or one.
 *
 * Without `ids` it is a dense layer, and no tensor has the axes S and E. */
typedef struct kd_gemm_glu_args {
    uint64_t size;
    const kd_tensor *a;       /* i8 [M, S, K], or [M, 1, K] for all slots */
    const kd_tensor *a_scale; /* f32, likewise with K / 32 or 1 */
    const kd_tensor *codes;   /* these are the weights, [2, E, N, K] */
    const kd_tensor *extra;
    const kd_tensor *scales;
    const kd_tensor *codebook;
    const kd_tensor *ids;     /* optional, i32 [M, S] */
    const kd_tensor *c;       /* f32 [M, S, N] */
    const kd_tensor *bias;    /* optional, f32 [2, E, N] */
    const kd_tensor *q;       /* optional, as in layer_ops.h: c quantized per 32, for the next product */
    const kd_tensor *q_scale; /* with q */
    int32_t format;
    int32_t glu; /* enum kd_glu */
    float limit;
    int32_t up_first;  /* otherwise the first half is the gate */
    int32_t precision; /* enum kd_precision */
    int32_t reserved;  /* zero */
} kd_gemm_glu_args;

#endif
